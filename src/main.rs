fn main() -> std::process::ExitCode {
    mcp_wezterm::run()
}
