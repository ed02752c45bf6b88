-- What a user's configuration may call. See :help keepsake-lua.
local M = {}

--- Sets the options. It need not be called, and may be called again at any time.
---@param options? keepsake.Options
function M.setup(options)
  require("keepsake.config").set(options or {})
  require("keepsake.server").reconfigure()
end

--- The gauge as plain text, or nil when no session is active.
---@param style? keepsake.Style
---@return keepsake.Reading?
function M.gauge(style)
  return require("keepsake.gauge").read(style)
end

--- The gauge, escaped and coloured, for `%{% %}` in 'statusline', 'winbar' or 'tabline'.
---@param style? keepsake.Style
---@return string
function M.statusline(style)
  return require("keepsake.gauge").statusline(M.gauge(style))
end

--- The gauge as a component for lualine.
---@param style? keepsake.Style
---@return table
function M.lualine(style)
  return {
    [1] = function()
      local reading = M.gauge(style)
      return reading and require("keepsake.text").for_statusline(reading.text) or ""
    end,
    color = function()
      local reading = M.gauge(style)
      return reading and reading.highlight
    end,
    on_click = function()
      vim.cmd.Keepsake("actions")
    end,
  }
end

return M
