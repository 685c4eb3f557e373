# The benchmarks' policy. The driver adds BACKEND, and SSH_CONFIG where it is needed.
ALLOWLIST: [ls, cat, grep, echo, head, seq]
DENYLIST: ["rm -rf /", mkfs, "dd if=/dev", "systemctl stop", shutdown, reboot]
DEFAULT_PROFILE: unconfined
profiles:
  unconfined:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: false
    ALLOWED_PATHS: ["/"]
  confined:
    ALLOWED_PATHS: ["~"]
    CONFINE: required
