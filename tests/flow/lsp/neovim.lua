-- Drives Neovim through the files that neovim.rs writes. It exits with 1 at the first step that fails.

local PATIENCE_MS = 60000

---@param what string
---@param holds fun(): boolean
local function wait_for(what, holds)
  assert(vim.wait(PATIENCE_MS, holds, 10), 'gave up waiting for ' .. what .. '\n' .. vim.inspect(vim.diagnostic.get()))
end

local function wait_for_server()
  wait_for('the server', function()
    return #vim.lsp.get_clients({ bufnr = 0 }) == 1
  end)
end

---@param keys string
local function type_keys(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), 'ntx', false)
end

--- Goes to the definition of the word that `pattern` finds, and checks where that leads.
---@param pattern string
---@param file string
---@param line_start string
local function jump(pattern, file, line_start)
  wait_for_server()
  assert(vim.fn.search(pattern, 'cw') > 0, pattern)
  vim.lsp.buf.definition()
  wait_for('a jump to ' .. line_start, function()
    return vim.fn.expand('%:t') == file and vim.startswith(vim.trim(vim.fn.getline('.')), line_start)
  end)
end

local function show_and_fix_a_misspelt_field()
  type_keys('Go<C-u>    prompt: "é👩 {{phases.plan.output.titel}} {{phases.audit.output.verdict}}"<Esc>')
  wait_for('the diagnostic', function()
    local found = vim.diagnostic.get(0)
    return #found == 1 and found[1].message:find('has no field `titel`', 1, true) ~= nil
  end)
  local found = vim.diagnostic.get(0)[1]
  assert(vim.fn.getline('.'):sub(found.col + 1, found.end_col) == 'titel')
  vim.lsp.buf.code_action({ apply = true })
  wait_for('the fix', function()
    return #vim.diagnostic.get(0) == 0
  end)
  assert(vim.fn.getline('.'):find('"é👩 {{phases.plan.output.title}} ', 1, true))
end

--- Neovim's own completion fills its menu only while keys are awaited, so the rest goes on in `done`.
---@param done fun()
local function complete_a_field(done)
  vim.o.completeopt = 'menu'
  local function close_the_tag_once_completed()
    if vim.endswith(vim.fn.getline('$'), '.steps') then
      vim.api.nvim_input('}}"<Esc>')
    else
      vim.defer_fn(close_the_tag_once_completed, 10)
    end
  end
  close_the_tag_once_completed()
  vim.api.nvim_create_autocmd('InsertLeave', { once = true, callback = vim.schedule_wrap(done) })
  vim.api.nvim_input('Go<C-u>    message: "👩 {{phases.plan.output.st<C-x><C-o>')
end

local function jump_into_the_called_workflow()
  assert(vim.fn.getline('$') == '    message: "👩 {{phases.plan.output.steps}}"', vim.fn.getline('$'))
  jump([[output\.\zsverdict]], 'audit.yaml', 'verdict:')
  jump([[phases\.\zsinspect]], 'audit.yaml', 'inspect:')
  vim.cmd.edit('flow.test.yaml')
  jump([[audit/\zsinspect]], 'audit.yaml', 'inspect:')
end

---@param steps fun()
local function exit_on_failure(steps)
  local passed, failure = pcall(steps)
  if not passed then
    print(failure)
    vim.cmd('cquit 1')
  end
end

exit_on_failure(function()
  vim.cmd.edit('flow.yaml')
  wait_for_server()
  show_and_fix_a_misspelt_field()
  complete_a_field(function()
    exit_on_failure(jump_into_the_called_workflow)
    print('all steps passed')
    vim.cmd('qall!')
  end)
end)
