// Scripted models for the manual's adapter examples. Each creates a file, runs the tests, breaks the
// source and runs the tests again. It prints the requests that contain the tool results.

const test = "sh test.sh";
const printRequest = (request) => console.log(JSON.stringify(request));

export const models = {
  async "ai-sdk"() {
    const { MockLanguageModelV4 } = await import("ai/test");
    const commands = ["echo new > new.txt", test, "echo broken > source.txt", test];
    const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
    return new MockLanguageModelV4({
      doGenerate: async ({ prompt }) => {
        const command = commands.shift();
        if (!command) printRequest(prompt);
        const call = { type: "tool-call", toolCallId: `call-${commands.length}`, toolName: "bash", input: JSON.stringify({ command }) };
        return { content: [command ? call : { type: "text", text: "done" }], finishReason: { unified: command ? "tool-calls" : "stop" }, usage, warnings: [] };
      },
    });
  },

  async "openai-agents"() {
    const { setTracingDisabled } = await import("@openai/agents");
    const { ScriptedModel, assistantMessage, functionCall, modelResponder } = await import("@openai/agents/testing");
    setTracingDisabled(true);
    const applyPatch = (callId, operation) => [{ type: "apply_patch_call", callId, status: "completed", operation }];
    const runTests = (callId) => [functionCall("exec_command", { cmd: test }, { callId })];
    const steps = [
      applyPatch("1", { type: "create_file", path: "new.txt", diff: "+new\n" }),
      runTests("2"),
      applyPatch("3", { type: "update_file", path: "source.txt", diff: "@@\n-correct\n+broken\n" }),
      runTests("4"),
    ];
    const finish = modelResponder(({ request }) => (printRequest(request.input), [assistantMessage("done")]));
    return new ScriptedModel([...steps, finish]);
  },

  async anthropic() {
    const { default: Anthropic } = await import("@anthropic-ai/sdk");
    const editor = "str_replace_based_edit_tool";
    const calls = [
      [editor, { command: "create", path: "new.txt", file_text: "w\n" }],
      [editor, { command: "insert", path: "new.txt", insert_line: 0, insert_text: "new" }],
      [editor, { command: "str_replace", path: "new.txt", old_str: "\nw" }],
      ["bash", { command: `check() { ${test}; }; check` }],
      [editor, { command: "str_replace", path: "source.txt", old_str: "correct", new_str: "broken" }],
      [editor, { command: "view", path: "source.txt" }],
      ["bash", { command: "check" }],
    ];
    const fetch = async (_, { body }) => {
      const [name, input] = calls.shift() ?? [];
      printRequest(JSON.parse(body).messages);
      const content = [name ? { type: "tool_use", id: `call-${calls.length}`, name, input } : { type: "text", text: "done" }];
      return Response.json({ type: "message", role: "assistant", content, stop_reason: name ? "tool_use" : "end_turn", usage: {} });
    };
    return new Anthropic({ apiKey: "invented", fetch });
  },

  async deepagents() {
    const { AIMessage, fakeModel } = await import("langchain");
    const source = `${process.cwd()}/source.txt`;
    const calls = [
      ["write_file", { file_path: `${process.cwd()}/new.txt`, content: "new\n" }],
      ["execute", { command: test }],
      ["read_file", { file_path: source }],
      ["edit_file", { file_path: source, old_string: "correct", new_string: "broken" }],
      ["grep", { pattern: "broken" }],
      ["execute", { command: test }],
    ];
    const model = calls.reduce((model, [name, args]) => model.respondWithTools([{ name, args }]), fakeModel());
    return model.respond((messages) => (printRequest(messages.map(({ content }) => content)), new AIMessage("done")));
  },
};

export const model = process.env.ADAPTER && (await models[process.env.ADAPTER]());
export const anthropic = model;
