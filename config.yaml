# The built-in configuration, whose default profile is read_only. Do not copy it: a file with
# `EXTENDS: built-in` starts from it, in each release. docs/configuration.md lists every key.

# A command that connects to another host needs your yes, also under a profile that you add.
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
    ALLOWED_PATHS: ["/etc", "/var/log"]
    # $PROJECT is the agent's own project. Toolchains can be read too.
    READ_PATHS: [
      "$PROJECT", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/proc", "/sys", "/nix/store",
      "/run/systemd/resolve", "/var/lib/dpkg",
    ]
    # git runs what a repository configures, so these hold only where the kernel confines it.
    ALLOWLIST: &git_reads [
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

  # Runs the allow list inside read-only walls, and asks you about anything else: in a desktop
  # dialog, else in the MCP client, else in `mcp-wezterm top` if that is open.
  ops:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: true
    CONFIRM_METHOD: [zenity, elicitation, terminal]
    ALLOWED_PATHS: ["/"]
    # Reading these asks, and so does reading another agent's project.
    PRIVATE_PATHS: ["~", "/home", "/root"]
    READ_PATHS: ["$PROJECT"]
    ALLOWLIST: *git_reads
    NETWORK: ask
    DEFAULT_TIMEOUT_S: 60

  # Runs anything without a question, inside walls that the kernel holds. You are asked once
  # for each project, and once for each host that a command connects to.
  workspace:
    ENABLE_WRITE_COMMANDS: true
    CONFIRM_BEFORE_EXEC: false
    CONFIRM_METHOD: [zenity, elicitation, terminal]
    ALLOWED_PATHS: ["$PROJECT"]
    # What your shell, git, editors and MCP clients would run by themselves, outside the walls.
    # `$PROJECT/**` leaves out the folders of dependencies, such as node_modules.
    PROTECTED_PATHS: [
      # These two also stand for a submodule's, and for the hooks of a nested repository.
      "$PROJECT/.git/hooks", "$PROJECT/.git/config",
      # Hook managers
      "$PROJECT/.git/info/lefthook-remotes",
      "$PROJECT/**/.githooks", "$PROJECT/**/.git-hooks", "$PROJECT/**/.husky", "$PROJECT/**/.huskyrc*",
      "$PROJECT/**/.pre-commit-config.y*ml", "$PROJECT/**/prek.toml", "$PROJECT/**/lefthook*.y*ml",
      "$PROJECT/**/lefthook*.toml", "$PROJECT/**/lefthook*.json*", "$PROJECT/**/.lefthook*", "$PROJECT/**/hk.pkl",
      "$PROJECT/**/hk.local.pkl", "$PROJECT/**/.overcommit.yml", "$PROJECT/**/.local-overcommit.yml",
      "$PROJECT/**/.lintstagedrc*", "$PROJECT/**/lint-staged.config.*", "$PROJECT/**/captainhook.json",
      "$PROJECT/**/grumphp.yml*",
      # Shells, when you enter a folder
      "$PROJECT/**/.envrc", "$PROJECT/**/.envrc.local", "$PROJECT/**/.direnv/*.rc", "$PROJECT/**/mise.toml",
      "$PROJECT/**/mise.*.toml", "$PROJECT/**/.mise*.toml", "$PROJECT/**/.mise", "$PROJECT/**/mise/config*.toml",
      "$PROJECT/**/mise/conf.d", "$PROJECT/**/.rtx*.toml", "$PROJECT/**/.tool-versions", "$PROJECT/**/devenv.nix",
      "$PROJECT/**/devenv.local.nix", "$PROJECT/**/devenv.yaml", "$PROJECT/**/.flox/env", "$PROJECT/**/.shadowenv.d",
      "$PROJECT/**/.autoenv*.zsh", "$PROJECT/**/.rvmrc",
      # Editors
      "$PROJECT/**/.vscode", "$PROJECT/**/*.code-workspace", "$PROJECT/**/.devcontainer",
      "$PROJECT/**/.devcontainer.json", "$PROJECT/**/.idea", "$PROJECT/**/.zed", "$PROJECT/**/.helix",
      "$PROJECT/**/.exrc", "$PROJECT/**/.vimrc", "$PROJECT/**/.lvimrc", "$PROJECT/**/.vim", "$PROJECT/**/.nvim.lua",
      "$PROJECT/**/.nvimrc", "$PROJECT/**/.lazy.lua", "$PROJECT/**/.neoconf.json", "$PROJECT/**/.dir-locals*.el",
      "$PROJECT/**/*.sublime-project", "$PROJECT/**/.kateproject*",
      # MCP clients
      "$PROJECT/**/.mcp.json", "$PROJECT/**/.claude", "$PROJECT/**/.codex", "$PROJECT/**/.cursor",
      "$PROJECT/**/.gemini", "$PROJECT/**/.opencode", "$PROJECT/**/opencode.json", "$PROJECT/**/opencode.jsonc",
      "$PROJECT/**/.github/hooks", "$PROJECT/**/.github/agents", "$PROJECT/**/.github/copilot",
      "$PROJECT/**/.github/mcp.json", "$PROJECT/**/.github/lsp.json", "$PROJECT/**/.windsurf", "$PROJECT/**/.roo",
      "$PROJECT/**/.kilocode", "$PROJECT/**/.clinerules/hooks", "$PROJECT/**/.continue", "$PROJECT/**/.kiro/settings",
      "$PROJECT/**/.kiro/hooks", "$PROJECT/**/.kiro/agents", "$PROJECT/**/.amazonq", "$PROJECT/**/.junie/mcp",
      "$PROJECT/**/.qwen", "$PROJECT/**/.factory", "$PROJECT/**/.trae", "$PROJECT/**/.amp", "$PROJECT/**/crush.json",
      "$PROJECT/**/.crush.json", "$PROJECT/**/.aider.conf.yml",
      # These may be links into a project.
      "~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.profile",
      "~/.zshenv", "~/.zprofile", "~/.zshrc", "~/.zlogin",
    ]
    ALLOWED_HOSTS: []
    CONFINE: required
    NETWORK: ask
    DEFAULT_TIMEOUT_S: 600
