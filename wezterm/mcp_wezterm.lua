-- Shows how many agents need you, jumps to the next, and lets `focus_ui` raise its window.
-- See docs/wezterm.md.
local wezterm = require 'wezterm'

local M = {}

local function is_running(pid)
  local file = io.open('/proc/' .. pid .. '/stat')
  return file ~= nil and file:close()
end

-- The labels of the agents that wait for the person in this pane.
local function waiting_in(pane)
  local agents = {}
  for name, agent in pairs(pane:get_user_vars()) do
    local server = name:match '^mcp_wezterm_question_(%d+)$'
    if agent ~= '' and (name == 'mcp_wezterm_needs_you' or (server and is_running(server))) then
      table.insert(agents, agent)
    end
  end
  return agents
end

-- The panes in which an agent waits, oldest first, and the number of those agents.
local function survey()
  local panes, seen, count = {}, {}, 0
  for _, window in ipairs(wezterm.mux.all_windows()) do
    for _, tab in ipairs(window:tabs()) do
      for _, pane in ipairs(tab:panes()) do
        local agents = waiting_in(pane)
        if #agents > 0 then
          table.insert(panes, pane)
        end
        for _, agent in ipairs(agents) do
          count = count + (seen[agent] and 0 or 1)
          seen[agent] = true
        end
      end
    end
  end
  table.sort(panes, function(a, b)
    return a:pane_id() < b:pane_id()
  end)
  return panes, count
end

-- "2 agents need you", or "" when none does.
function M.status()
  local _, count = survey()
  if count == 0 then
    return ''
  end
  return count == 1 and '1 agent needs you' or count .. ' agents need you'
end

M.jump_to_next = wezterm.action_callback(function(_, current)
  local panes = survey()
  local target = panes[1]
  for _, pane in ipairs(panes) do
    if pane:pane_id() > current:pane_id() then
      target = pane
      break
    end
  end
  if not target then
    return
  end
  target:activate()
  local window = target:window()
  if window:get_workspace() == wezterm.mux.get_active_workspace() then
    window:gui_window():focus()
  else
    wezterm.mux.set_active_workspace(window:get_workspace())
  end
end)

-- options.key: { key = ..., mods = ... }, or false for none.
-- options.status: false leaves the status bar alone.
-- options.raise: false never raises a window.
function M.apply_to_config(config, options)
  options = options or {}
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
end

return M
