-- The last that the server said of each session, and how a statusline draws it.
local text = require("keepsake.text")

---@class keepsake.Style
---@field bar? boolean Draw the bar. The default is true.
---@field name? boolean Start with the agent and the session's title. The default is false.

---@class keepsake.Reading
---@field text string Plain text, not escaped.
---@field level? "ok"|"warn"|"high"
---@field highlight? string The highlight group, when the level calls for one.

---@class keepsake.Occupancy The parameters of `keepsake/occupancy`.
---@field session string
---@field uri string
---@field primary boolean
---@field occupancy { level?: "ok"|"warn"|"high" }
---@field gauge { text: string, bar: string, name: string }

local M = {}

local SPINNER = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }
local FRAME_MS = 120
local HIGHLIGHTS = { warn = "KeepsakeWarn", high = "KeepsakeHigh" }
local UNFINISHED = { queued = true, running = true, awaitingResume = true }

---@type table<string, keepsake.Occupancy>
local sessions = {}
---@type table<string, { label: string, running_since?: integer }>
local compactions = {}
---@type string?
local primary
local timer = assert(vim.uv.new_timer())

local function redraw()
  vim.api.nvim_exec_autocmds("User", { pattern = "KeepsakeGauge", modeline = false })
  vim.cmd("redrawstatus! | redrawtabline")
end

--- Redraws now, and on every frame for as long as a spinner turns.
local function changed()
  timer:stop()
  for _, compaction in pairs(compactions) do
    if compaction.running_since then
      timer:start(FRAME_MS, FRAME_MS, vim.schedule_wrap(redraw))
    end
  end
  redraw()
end

---@param params keepsake.Occupancy
function M.on_occupancy(params)
  sessions[params.session] = params
  primary = params.primary and params.session or primary
  changed()
end

---@param params { session: string, label: string, compaction: { phase: string } }
function M.on_compaction(params)
  local phase = params.compaction.phase
  local running_since = phase == "running" and vim.uv.now() or nil
  compactions[params.session] = UNFINISHED[phase] and { label = params.label, running_since = running_since } or nil
  changed()
end

---@param params { session: string }
function M.on_session_gone(params)
  sessions[params.session], compactions[params.session] = nil, nil
  changed()
end

--- Forgets every session, since a figure that nothing updates would mislead.
function M.clear()
  sessions, compactions, primary = {}, {}, nil
  changed()
end

--- The session whose document this is, if it has a gauge.
---@param uri string
---@return string?
function M.session_of(uri)
  for id, session in pairs(sessions) do
    if session.uri == uri then
      return id
    end
  end
end

---@param style? keepsake.Style
---@param id? string The default is the primary session.
---@return keepsake.Reading?
function M.read(style, id)
  local session = sessions[id or primary]
  if not session then
    return nil
  end
  style = style or {}
  local gauge, compaction = session.gauge, compactions[session.session]
  local parts = { style.name and gauge.name or "", style.bar ~= false and gauge.bar or "", gauge.text }
  if compaction and compaction.running_since then
    local elapsed = vim.uv.now() - compaction.running_since
    local frame = SPINNER[math.floor(elapsed / FRAME_MS) % #SPINNER + 1]
    table.insert(parts, ("%s %s %d s"):format(frame, compaction.label, math.floor(elapsed / 1000)))
  elseif compaction then
    table.insert(parts, "· " .. compaction.label)
  end
  local shown = vim.tbl_filter(function(part)
    return part ~= ""
  end, parts)
  local level = session.occupancy.level
  return { text = table.concat(shown, " "), level = level, highlight = HIGHLIGHTS[level] }
end

---@param reading? keepsake.Reading
---@return string
function M.statusline(reading)
  if not reading then
    return ""
  end
  local padded = " " .. text.for_statusline(reading.text) .. " "
  return reading.highlight and ("%%#%s#%s%%*"):format(reading.highlight, padded) or padded
end

return M
