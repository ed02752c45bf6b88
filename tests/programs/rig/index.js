import { Home } from "./home.js";
import { MockModel } from "./model/mock.js";

export { Aider } from "./agents/aider.js";
export { ClaudeCode } from "./agents/claude-code.js";
export { Codex } from "./agents/codex.js";
export { Opencode } from "./agents/opencode.js";
export { tokensOf } from "./model/request.js";
export { keepsakeBinary, program, repository } from "./programs.js";
export { fakeSecret } from "./secrets.js";
export { Terminal } from "./terminal.js";
export { until } from "./until.js";
export { Home, MockModel };

/**
 * A scratch home, a mock model, and an agent that talks to it. All are cleaned up after the test.
 * @template Driver
 * @param {import("node:test").TestContext} test
 * @param {new (home: Home, model: MockModel, options?: any) => Driver} Driver
 * @param {object} [options] The driver's options.
 */
export async function setUp(test, Driver, options) {
  const home = new Home(test);
  const model = await MockModel.start(home);
  return { home, model, agent: new Driver(home, model, options) };
}
