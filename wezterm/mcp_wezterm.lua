-- Shows how many agents need you, jumps to the next question or prompt, brings agents' tabs back when
-- WezTerm starts, and lets `focus_ui` raise its window. See docs/wezterm.md.
local wezterm = require 'wezterm'

local M = {}

local state_file = os.getenv 'STATE_FILE' or ''

local function state_path()
  local path = state_file ~= '' and state_file or '~/.mcp-tools/mcp-wezterm/state/sessions.json'
  return path:sub(1, 2) == '~/' and wezterm.home_dir .. path:sub(2) or path
end

local function exists(path)
  local file = io.open(path)
  return file ~= nil and file:close()
end

-- The words that run mcp-wezterm, or nil. A server leaves a link to it in the state folder, which no
-- confined command can write. Neither PATH nor what a pane prints has a say in what is run.
local function mcp_wezterm(...)
  local program = state_path() .. '.d/program'
  local path = wezterm.executable_dir .. ':' .. (os.getenv 'PATH' or '/usr/bin:/bin')
  local words = { '/usr/bin/env', 'PATH=' .. path, 'STATE_FILE=' .. state_path(), program, ... }
  return exists(program) and words or nil
end

-- The open questions. Each has a file ID.PID.FD, and lasts while its server holds that descriptor.
local function questions()
  local is_there, files = pcall(wezterm.read_dir, state_path() .. '.d/questions')
  local found, servers = {}, {}
  for _, file in ipairs(is_there and files or {}) do
    local id, server, fd = file:match '/(%w+)%.(%d+)%.(%d+)$'
    if id and not servers[id] and exists('/proc/' .. server .. '/fdinfo/' .. fd) then
      servers[id] = server
      table.insert(found, id)
    end
  end
  table.sort(found)
  return found, servers
end

-- The panes with a prompt that only the person can answer, oldest first.
local function prompts()
  local panes = {}
  for _, window in ipairs(wezterm.mux.all_windows()) do
    for _, tab in ipairs(window:tabs()) do
      for _, pane in ipairs(tab:panes()) do
        if (pane:get_user_vars().mcp_wezterm_needs_you or '') ~= '' then
          table.insert(panes, pane)
        end
      end
    end
  end
  table.sort(panes, function(a, b)
    return a:pane_id() < b:pane_id()
  end)
  return panes
end

-- "2 agents need you", or "" when none does.
function M.status()
  local _, servers = questions()
  local seen, count = {}, 0
  local function add(agent)
    count = count + (seen[agent] and 0 or 1)
    seen[agent] = true
  end
  for _, server in pairs(servers) do
    add(server)
  end
  for _, pane in ipairs(prompts()) do
    -- A pane names a question of its agent's, so that an agent with both counts once.
    local variables = pane:get_user_vars()
    add(servers[variables.mcp_wezterm_question] or variables.mcp_wezterm_needs_you)
  end
  if count == 0 then
    return ''
  end
  return count == 1 and '1 agent needs you' or count .. ' agents need you'
end

local function show_prompt(pane)
  pane:activate()
  local window = pane:window()
  if window:get_workspace() == wezterm.mux.get_active_workspace() then
    window:gui_window():focus()
  else
    wezterm.mux.set_active_workspace(window:get_workspace())
  end
end

-- Opens `top` on the question, in a tab that replaces the one of the last jump.
local function show_question(window, id)
  local args = mcp_wezterm('top', '--question', id)
  if not args then
    return window:toast_notification('An agent asks', 'Run `mcp-wezterm top` to answer it')
  end
  local place = 0
  for _, tab in ipairs(window:mux_window():tabs_with_info()) do
    place = tab.is_active and tab.index or place
  end
  local tab, pane = window:mux_window():spawn_tab { args = args, cwd = '/', domain = { DomainName = 'local' } }
  tab:set_title '≡ top · questions'
  -- A tab that closes hands the keyboard to its right, so that is where the person's own tab goes.
  window:perform_action(wezterm.action.MoveTab(place), pane)
  local earlier = wezterm.GLOBAL.mcp_wezterm_top
  wezterm.GLOBAL.mcp_wezterm_top = pane:pane_id()
  wezterm.GLOBAL.mcp_wezterm_question = id
  if earlier and pcall(wezterm.mux.get_pane, earlier) then
    local cli = wezterm.executable_dir .. '/wezterm'
    wezterm.background_child_process { cli, 'cli', '--no-auto-start', 'kill-pane', '--pane-id', ('%d'):format(earlier) }
  end
end

-- Goes round the questions, and then the prompts.
M.jump_to_next = wezterm.action_callback(function(window, current)
  local stops, here = questions(), 0
  for index, id in ipairs(stops) do
    if current:pane_id() == wezterm.GLOBAL.mcp_wezterm_top and id == wezterm.GLOBAL.mcp_wezterm_question then
      here = index
    end
  end
  for _, pane in ipairs(prompts()) do
    table.insert(stops, pane)
    here = pane:pane_id() == current:pane_id() and #stops or here
  end
  local target = stops[here + 1] or stops[1]
  if type(target) == 'string' then
    show_question(window, target)
  elseif target then
    show_prompt(target)
  end
end)

-- From this many tabs on, a tab's number and close button leave too little room for its name.
local CROWD = 7
local ROOM_TAKERS = { 'show_tab_index_in_tab_bar', 'show_close_tab_button_in_tabs' }

local function make_room(window)
  local tabs, has_agents = window:mux_window():tabs(), false
  for _, tab in ipairs(tabs) do
    has_agents = has_agents or tab:active_pane():get_user_vars().mcp_wezterm_needs_you ~= nil
  end
  local is_crowded, key = has_agents and #tabs >= CROWD, 'mcp_wezterm_crowded_' .. window:window_id()
  if is_crowded == (wezterm.GLOBAL[key] or false) then
    return
  end
  wezterm.GLOBAL[key] = is_crowded
  local overrides, known = window:get_config_overrides() or {}, window:effective_config()
  for _, setting in ipairs(ROOM_TAKERS) do
    -- Not every release of WezTerm has both. In the retro bar, only the numbers keep the tabs apart.
    if is_crowded and known.use_fancy_tab_bar and known[setting] then
      overrides[setting] = false
    elseif not is_crowded then
      overrides[setting] = nil
    end
  end
  window:set_config_overrides(overrides)
end

-- options.key: { key = ..., mods = ... }, or false for none.
-- options.status: false leaves the status bar alone.
-- options.raise: false never raises a window.
-- options.compact: false keeps the numbers and close buttons of crowded tabs.
-- options.restore: false brings no tabs back.
-- options.state_file: the servers' STATE_FILE, if they have one of their own.
function M.apply_to_config(config, options)
  options = options or {}
  state_file = options.state_file or state_file
  if options.key ~= false then
    local key = options.key or { key = 'A', mods = 'CTRL|SHIFT' }
    config.keys = config.keys or {}
    table.insert(config.keys, { key = key.key, mods = key.mods, action = M.jump_to_next })
  end
  if options.status ~= false then
    wezterm.on('update-status', function(window)
      local text = M.status()
      window:set_right_status(text == '' and '' or wezterm.format {
        { Foreground = { AnsiColor = 'Yellow' } },
        { Text = text .. ' ' },
      })
    end)
  end
  if options.raise ~= false then
    wezterm.on('user-var-changed', function(window, _, name)
      if name == 'mcp_wezterm_raise' then
        window:focus()
      end
    end)
  end
  if options.compact ~= false then
    wezterm.on('update-status', make_room)
  end
  if options.restore ~= false then
    wezterm.on('gui-startup', function()
      local args = mcp_wezterm('tabs', '--lost')
      if args then
        wezterm.background_child_process(args)
      end
    end)
  end
end

return M
