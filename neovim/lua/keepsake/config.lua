---@class keepsake.Options
---@field binary? string The `keepsake` program: a path, or a name on the PATH.
---@field autostart? boolean Start the server with Neovim, so that the gauge runs before the first command.
---@field settings? table<string, any> The shape and names of `config.toml`, which these override.

local M = {}

local DEFAULTS = { binary = "keepsake", autostart = true, settings = vim.empty_dict() }

M.options = DEFAULTS

--- Replaces the options, or throws and leaves them as they were.
---@param options keepsake.Options
function M.set(options)
  for name, value in pairs(options) do
    if DEFAULTS[name] == nil then
      error(("keepsake has no option %q. See :help keepsake-options"):format(name), 0)
    end
    vim.validate("keepsake's " .. name, value, type(DEFAULTS[name]))
  end
  M.options = vim.tbl_extend("force", DEFAULTS, options)
  M.options.binary = M.options.binary:gsub("^~", vim.fs.normalize)
  -- JSON would get a list for Lua's empty table.
  M.options.settings = next(M.options.settings) and M.options.settings or DEFAULTS.settings
end

return M
