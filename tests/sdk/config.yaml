# For both SDK drivers.
BACKEND: embedded
ALLOWLIST: [echo, sleep]
DENYLIST: [forbidden-program]
DEFAULT_PROFILE: free
profiles:
  free:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: false
    ALLOWED_PATHS: ["/"]
  asking:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_METHOD: elicitation
    ALLOWED_PATHS: ["/"]
  workspace:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: false
    ALLOWED_PATHS: ["$PROJECT"]
