# The built-in configuration. To change it, copy it to ~/.config/mcp-wezterm/config.yaml,
# or name your copy with --config or CONFIG. docs/configuration.md lists every key.

# Runs without a question, in every profile. An entry matches whole leading words, and only
# forms that change nothing: `ip addr` does not cover `ip addr add`, nor `find` `find -delete`.
ALLOWLIST: [
  "ls", "cat", "grep", "df", "du",
  "hostnamectl", "systemctl status", "journalctl -n",
  # curl and wget let an agent send out whatever it can read. Remove them if that matters.
  "ip addr", "ip route", "curl", "wget", "ping",
  "pwd", "echo", "printf", "head", "tail", "wc", "sort", "uniq", "cut", "tr", "diff",
  "find", "stat", "file", "which", "basename", "dirname", "realpath",
  "date", "whoami", "id", "uname", "hostname", "ps", "free", "uptime",
  "seq", "sleep", "true", "false", "test", "[",
]

# Never runs, in any profile, whatever a person answers.
DENYLIST: [
  "rm -rf /", "mkfs", "dd if=/dev", ":(){:|:&};:",
  "systemctl restart", "systemctl stop", "shutdown", "reboot",
]

profiles:
  # The default. Only the allow list, only inside these paths.
  read_only:
    ENABLE_WRITE_COMMANDS: false
    ALLOWED_PATHS: ["~", "/home", "/etc", "/var/log"]
    DEFAULT_TIMEOUT_S: 60

  # Asks you about anything beyond the allow list: in a desktop dialog,
  # or in the MCP client where no dialog can be shown.
  ops:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: true
    CONFIRM_METHOD: [zenity, elicitation]
    ALLOWED_PATHS: ["/"]
    DEFAULT_TIMEOUT_S: 60

  # No questions, but the kernel keeps every write inside one project.
  # workspace:
  #   ENABLE_WRITE_COMMANDS: true
  #   CONFIRM_BEFORE_EXEC: false
  #   ALLOWED_PATHS: ["~/src/my-project"]
  #   ALLOWED_HOSTS: []
  #   CONFINE: required
