-- The one language server of this Neovim: its life, its folders and the buffers that it serves.
local config = require("keepsake.config")
local gauge = require("keepsake.gauge")
local text = require("keepsake.text")

local M = {}

local START_TIMEOUT_MS = 10000
local ANSWER_TIMEOUT_MS = 30000
local SERVED_NAMES = { "%.keepsake$", "%.jsonl$", "[/\\]keepsake%.toml$" }
local MESSAGE_LEVELS = { vim.log.levels.ERROR, vim.log.levels.WARN }

---@type vim.lsp.Client?
local client
--- How the last server ended, if nobody asked it to.
---@type string?
M.crash = nil

---@return vim.lsp.Client?
function M.running()
  return client and client.initialized and not client:is_stopped() and client or nil
end

---@param buffer integer
function M.attach(buffer)
  local name = vim.api.nvim_buf_get_name(buffer)
  local is_served = vim.iter(SERVED_NAMES):any(function(pattern)
    return name:find(pattern) ~= nil
  end)
  local running = M.running()
  if running and is_served and vim.api.nvim_buf_is_loaded(buffer) then
    vim.lsp.buf_attach_client(buffer, running.id)
  end
end

--- The working folder of each tab page.
---@return lsp.WorkspaceFolder[]
local function folders()
  local found, seen = {}, {}
  for tab = 1, vim.fn.tabpagenr("$") do
    local path = vim.fn.getcwd(-1, tab)
    if path ~= "" and not seen[path] then
      seen[path] = true
      table.insert(found, { uri = vim.uri_from_fname(path), name = path })
    end
  end
  return found
end

---@param these lsp.WorkspaceFolder[]
---@param those lsp.WorkspaceFolder[]
---@return lsp.WorkspaceFolder[]
local function without(these, those)
  return vim.tbl_filter(function(this)
    return not vim.iter(those):any(function(that)
      return that.uri == this.uri
    end)
  end, these)
end

function M.follow_folders()
  local running = M.running()
  if not running then
    return
  end
  local old, new = running.workspace_folders or {}, folders()
  local event = { added = without(new, old), removed = without(old, new) }
  if #event.added + #event.removed > 0 then
    running.workspace_folders = new
    running:notify("workspace/didChangeWorkspaceFolders", { event = event })
  end
end

---@param listener fun(params: any): any
---@return lsp.Handler
local function given_params(listener)
  return function(_, params)
    return listener(params)
  end
end

---@return table<string, lsp.Handler>
local function handlers()
  local document = require("keepsake.document")
  return {
    ["keepsake/occupancy"] = given_params(gauge.on_occupancy),
    ["keepsake/sessionGone"] = given_params(gauge.on_session_gone),
    ["keepsake/compaction"] = given_params(function(params)
      gauge.on_compaction(params)
      require("keepsake.windows").on_compaction(params)
    end),
    ["keepsake/documentChanged"] = given_params(document.on_changed),
    ["keepsake/ask"] = given_params(require("keepsake.ask").answer),
    ["window/showMessage"] = given_params(function(params)
      text.notify(params.message, MESSAGE_LEVELS[params.type])
    end),
    -- A command shows its own result.
    ["workspace/executeCommand"] = function(failure)
      if failure then
        text.fail(failure.message)
      end
    end,
    -- Hints and lenses are refreshed together, so the server need ask only for one of them.
    ["workspace/inlayHint/refresh"] = require("keepsake.decorations").refresh_shown,
  }
end

---@param started vim.lsp.Client
local function on_init(started)
  M.crash = nil
  -- The plugin draws these, and a user's own `LspAttach` would have Neovim draw them again.
  started.server_capabilities.inlayHintProvider, started.server_capabilities.codeLensProvider = nil, nil
  -- By default Neovim would underline a whole line, and not say why.
  local style = { underline = false, virtual_text = false, virtual_lines = { current_line = true } }
  vim.diagnostic.config(style, vim.lsp.diagnostic.get_namespace(started.id))
  vim.schedule(function()
    M.follow_folders()
    for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
      M.attach(buffer)
      require("keepsake.document").refresh(buffer)
    end
  end)
end

---@param code integer
---@param signal integer
---@param id integer
local function on_exit(code, signal, id)
  if not client or client.id ~= id or vim.v.exiting ~= vim.NIL then
    return
  end
  client = nil
  gauge.clear()
  require("keepsake.question").dismiss()
  if code ~= 0 or signal ~= 0 then
    M.crash = signal ~= 0 and "signal " .. signal or "exit code " .. code
    text.fail(("The keepsake server ended with %s. Run :Keepsake restart"):format(M.crash))
  end
end

--- Starts the server unless it runs already or is not installed. It does not wait.
function M.start()
  if client or vim.fn.executable(config.options.binary) == 0 then
    return
  end
  local id = vim.lsp.start({
    name = "keepsake",
    cmd = { config.options.binary, "lsp" },
    workspace_folders = folders(),
    init_options = { client = "neovim", settings = config.options.settings },
    capabilities = { workspace = { codeLens = { refreshSupport = false } } },
    handlers = handlers(),
    on_init = on_init,
    -- A buffer that is being read counts one more change when that ends.
    on_attach = vim.schedule_wrap(require("keepsake.decorations").refresh_shown),
    on_exit = vim.schedule_wrap(on_exit),
  }, {
    attach = false,
    reuse_client = function()
      return false
    end,
  })
  client = id and vim.lsp.get_client_by_id(id)
end

--- Starts the server if need be, and waits for it.
---@return vim.lsp.Client? client
---@return string problem For the user, when there is no client.
function M.ready()
  M.start()
  if not client then
    return nil, ("Cannot find the program %q. See :checkhealth keepsake"):format(config.options.binary)
  end
  vim.wait(START_TIMEOUT_MS, function()
    return not client or client.initialized == true
  end, 5)
  return M.running(), "The keepsake server did not start. See :checkhealth keepsake"
end

--- Sends one of keepsake's own requests, and waits for the answer.
---@param method any Neovim's types know only the standard methods.
---@param params table
---@return any result
---@return string problem For the user, when there is no result.
function M.request(method, params)
  local running, problem = M.ready()
  if not running then
    return nil, problem
  end
  local reply = running:request_sync(method, params, ANSWER_TIMEOUT_MS) or {}
  return reply.result, reply.err and reply.err.message or "The keepsake server did not answer."
end

function M.stop()
  if client then
    client:stop()
    client = nil
    gauge.clear()
    require("keepsake.question").dismiss()
  end
end

--- Brings a started server in line with the options.
function M.reconfigure()
  if not client then
    return
  end
  local running = M.running()
  if running and running.config.cmd[1] == config.options.binary then
    running:notify("workspace/didChangeConfiguration", { settings = { keepsake = config.options.settings } })
  else
    M.stop()
    M.start()
  end
end

--- The commands that the server offers to a person.
---@param running vim.lsp.Client
---@return { command: string, name: string, title: string }[]
function M.commands(running)
  return vim.tbl_get(running.server_capabilities or {}, "experimental", "keepsake", "commands") or {}
end

return M
