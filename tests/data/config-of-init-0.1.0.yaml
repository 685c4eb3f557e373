# Written by `mcp-wezterm init`. docs/configuration.md lists every key.

# For calls that name no profile.
DEFAULT_PROFILE: workspace

# A command that connects to another host needs your yes, under any profile that does not say otherwise.
NETWORK: ask

# Runs without a question, in every profile. An entry matches whole leading words, and only
# forms that change nothing: `ip addr` does not cover `ip addr add`, nor `find` `find -delete`.
ALLOWLIST: [
  # Files and search
  "ls", "cat", "head", "tail", "wc", "stat", "file", "tree", "find", "fd", "fdfind", "grep", "egrep",
  "fgrep", "rg", "zcat", "zgrep", "tar", "diff", "cmp", "basename", "dirname", "realpath", "readlink",
  # Text, JSON and checksums
  "sed", "awk", "jq", "sort", "uniq", "cut", "tr", "nl", "tac", "rev", "paste", "join", "comm",
  "column", "fold", "fmt", "expand", "od", "xxd", "hexdump", "strings", "base64",
  "md5sum", "sha1sum", "sha224sum", "sha256sum", "sha384sum", "sha512sum", "b2sum", "cksum",
  # Processes, disks and the machine
  "ps", "pgrep", "pidof", "pstree", "top -b", "top -bn1", "lsof", "free", "uptime", "vmstat",
  "iostat", "mpstat", "df", "du", "lsblk", "findmnt", "mount", "lscpu", "lsmod", "nproc", "dmesg",
  "sysctl", "uname", "arch", "lsb_release", "getconf", "locale", "date", "hostname", "whoami", "id",
  "groups", "who", "w", "last", "getent", "printenv", "dpkg -l", "dpkg -L", "dpkg -s", "dpkg -S",
  # Services
  "systemctl", "systemctl status", "journalctl", "journalctl -n", "hostnamectl", "timedatectl",
  # The network. NETWORK says which hosts these may reach.
  "ip", "ip addr", "ip route", "ss", "netstat", "curl", "wget", "ping", "dig", "host",
  # The shell
  "pwd", "echo", "printf", "seq", "expr", "sleep", "true", "false", "test", "[", "read", "which", "type",
  # Wrappers, which are covered only around a command that is
  "timeout", "time", "nice", "env", "xargs", "command", "bash", "sh",
]

# Never runs, in any profile, whatever a person answers.
DENYLIST: [
  "rm -rf /", "mkfs", "dd if=/dev", ":(){:|:&};:",
  "systemctl restart", "systemctl stop", "shutdown", "reboot",
]

# Confined commands cannot read these, nor the server's state. An unconfined command that names
# one, or goes through a folder that holds one, is beyond the allow list.
HIDDEN_PATHS: [
  # Keys and passwords
  "~/.ssh", "~/.gnupg", "~/.pki", "~/.netrc", "~/.authinfo*", "~/.password-store", "~/.vault-token",
  "~/.local/share/keyrings", "~/.local/share/kwalletd", "~/.config/sops", "~/.config/op",
  "~/.config/1Password", "~/.config/Bitwarden*", "~/.config/keepassxc", "~/.Xauthority",
  # Clouds, clusters and databases
  "~/.aws", "~/.azure", "~/.config/gcloud", "~/.oci", "~/.config/doctl", "~/.config/hcloud", "~/.fly/config.yml",
  "~/.kube", "~/.docker/config.json", "~/.config/containers/auth.json", "~/.config/helm",
  "~/.terraformrc", "~/.terraform.d/credentials*", "~/.pulumi/credentials.json", "~/.config/rclone",
  "~/.s3cfg", "~/.boto", "~/.pgpass", "~/.my.cnf", "~/.mylogin.cnf",
  # Forges and package registries
  "~/.git-credentials", "~/.config/git/credentials", "~/.config/gh", "~/.config/hub", "~/.config/glab-cli",
  "~/.npmrc", "~/.yarnrc.yml", "~/.pypirc", "~/.config/pypoetry/auth.toml", "~/.cargo/credentials*",
  "~/.gem/credentials", "~/.m2/settings*", "~/.gradle/gradle.properties", "~/.config/composer/auth.json",
  "~/.cache/huggingface/token", "~/.cache/huggingface/stored_tokens",
  # Browsers and mail
  "~/.mozilla", "~/.config/mozilla", "~/.thunderbird", "~/.config/google-chrome*", "~/.config/chromium",
  "~/.config/BraveSoftware", "~/.config/microsoft-edge*", "~/.config/vivaldi", "~/.var/app",
  "~/snap/firefox", "~/snap/chromium",
  # MCP clients
  "~/.claude", "~/.claude.json*", "~/.config/Claude", "~/.codex/auth.json", "~/.codex/config.toml*", "~/.gemini",
  "~/.cursor/mcp.json*", "~/.config/Cursor", "~/.config/Code/User", "~/.config/github-copilot", "~/.codeium",
  "~/.continue", "~/.config/opencode", "~/.local/share/opencode/auth.json",
  # Histories
  "~/.*_history", "~/.histfile", "~/.zhistory", "~/.local/share/fish/fish_history", "~/.local/share/atuin",
  # The machine's own
  "/etc/shadow*", "/etc/gshadow*", "/etc/ssh/ssh_host_*_key", "/etc/ssl/private", "/etc/krb5.keytab",
  "/etc/wireguard", "/etc/NetworkManager/system-connections", "/run/secrets",
]

# Confined commands do not get these variables, and an unconfined one that shows them is beyond the
# allow list. Case does not matter. PASS_ENV has the exceptions.
HIDDEN_ENV: [
  "*TOKEN*", "*SECRET*", "*PASSWORD*", "*PASSWD*", "*PASSPHRASE*", "*CREDENTIAL*", "*_KEY", "*_KEY_*",
  "*APIKEY*", "*_PASS", "*_PWD", "*_PAT", "*_AUTH", "*_DSN", "*_COOKIE", "*DATABASE_URL", "AWS_*",
  "AZURE_*", "BW_SESSION", "OP_SESSION_*", "SSH_AUTH_SOCK",
]
PASS_ENV: ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_PAGER", "TOKENIZERS_PARALLELISM", "GIT_CONFIG_KEY_*"]

profiles:
  # Only the allow list, only inside these paths.
  read_only:
    ENABLE_WRITE_COMMANDS: false
    ALLOWED_PATHS: ["~", "/home", "/etc", "/var/log"]
    # $PROJECT is the project that the server was started in.
    READ_PATHS: [
      "$PROJECT", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/proc", "/sys", "/nix/store",
      "/run/systemd/resolve", "/var/lib/dpkg",
    ]
    # git runs what a repository configures, so these hold only where the kernel confines it.
    ALLOWLIST: [
      "git status", "git log", "git diff", "git show", "git blame", "git grep", "git shortlog",
      "git describe", "git branch", "git tag", "git remote", "git reflog", "git config",
      "git stash list", "git stash show", "git worktree list", "git submodule status",
      "git rev-parse", "git rev-list", "git merge-base", "git name-rev", "git cherry",
      "git ls-files", "git ls-tree", "git cat-file", "git show-ref", "git for-each-ref",
      "git diff-tree", "git range-diff", "git check-ignore", "git check-attr", "git count-objects",
      "git version", "git --version",
    ]
    NETWORK: ask
    CONFIRM_METHOD: [zenity, elicitation, terminal]
    DEFAULT_TIMEOUT_S: 60

  # Asks you about anything beyond the allow list: in a desktop dialog,
  # else in the MCP client, else in `mcp-wezterm top` if that is open.
  ops:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: true
    CONFIRM_METHOD: [zenity, elicitation, terminal]
    ALLOWED_PATHS: ["/"]
    NETWORK: ask
    DEFAULT_TIMEOUT_S: 60

  # Runs anything without a question, inside walls that the kernel holds. You are asked once
  # for each project, and once for each host that a command connects to.
  workspace:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: false
    CONFIRM_METHOD: [zenity, elicitation, terminal]
    ALLOWED_PATHS: ["$PROJECT"]
    # What git, editors and MCP clients would run outside the walls.
    PROTECTED_PATHS: [
      "$PROJECT/.git/hooks", "$PROJECT/.git/config", "$PROJECT/.husky", "$PROJECT/.envrc",
      "$PROJECT/.vscode", "$PROJECT/.idea", "$PROJECT/.zed", "$PROJECT/.devcontainer",
      "$PROJECT/.exrc", "$PROJECT/.nvim.lua", "$PROJECT/.dir-locals.el",
      "$PROJECT/.mcp.json", "$PROJECT/.claude", "$PROJECT/.codex", "$PROJECT/.cursor",
      "$PROJECT/.gemini", "$PROJECT/.opencode", "$PROJECT/opencode.json", "$PROJECT/opencode.jsonc",
      # These may be links into a project.
      "~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.profile",
      "~/.zshenv", "~/.zprofile", "~/.zshrc", "~/.zlogin",
    ]
    ALLOWED_HOSTS: []
    CONFINE: required
    NETWORK: ask
    DEFAULT_TIMEOUT_S: 600
