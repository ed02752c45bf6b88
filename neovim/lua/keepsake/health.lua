local config = require("keepsake.config")
local server = require("keepsake.server")

local M = {}

local TIMEOUT_MS = 10000

---@return boolean
local function check_program()
  local path = vim.fn.exepath(config.options.binary)
  if path == "" then
    vim.health.error(("Cannot find the program %q."):format(config.options.binary), {
      "In keepsake's repository, run: cargo install --locked --path .",
      "If it is not on the PATH, set `binary`. See :help keepsake-options",
    })
    return false
  end
  local version = vim.system({ path, "--version" }, { text = true }):wait(TIMEOUT_MS)
  if version.code ~= 0 then
    vim.health.error(("`%s --version` failed: %s"):format(path, vim.trim(version.stderr or "")))
    return false
  end
  vim.health.ok(("%s at %s"):format(vim.trim(version.stdout or ""), path))
  return true
end

---@param client vim.lsp.Client
local function check_sessions(client)
  for _, folder in ipairs(client.workspace_folders or {}) do
    vim.health.info("Folder: " .. folder.name)
  end
  local sessions, problem = server.request("keepsake/sessions", vim.empty_dict())
  if not sessions then
    vim.health.error("Cannot list the sessions: " .. problem)
  elseif #sessions == 0 then
    vim.health.warn("No agent has a session here.", { "Start an agent in this folder, or try :Keepsake demo" })
  else
    -- A title is left out, because this report is drawn as help text, with live links.
    local newest = sessions[1]
    vim.health.ok(("Sessions: %d. The newest is %s, at %s."):format(#sessions, newest.agent, newest.gauge.text))
  end
end

function M.check()
  vim.health.start("keepsake")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("keepsake needs Neovim 0.11 or newer.")
  end
  if not check_program() then
    return
  end
  local log = "Its errors are in " .. vim.lsp.log.get_filename()
  if server.crash then
    vim.health.warn(("The server ended with %s."):format(server.crash), { log })
  end
  local client = server.ready()
  if not client then
    return vim.health.error("The server does not start.", { log })
  end
  vim.health.ok(("The server is running, and offers %d commands."):format(#server.commands(client)))
  check_sessions(client)
end

return M
