// The jobs view: a workspace's jobs and the live output of the selected one.

import { stream } from "./daemon.js";
import { capitalize, coalesce, createBadge, createButton, createDefinitionList, createEmptyState, createErrorNotice, createSelectableRow, escapeInvisible, formatDuration, h, setChildren } from "./dom.js";

// MAX_OUTPUT_CHARS is how many trailing characters of output the page retains.
const MAX_OUTPUT_CHARS = 200_000;

export function mountJobs(container, context) {
  const [list, heading, output] = [h("div.list"), h("div.stack"), h("pre.output", { tabindex: 0, role: "log", "aria-label": "Output" })];
  const detail = h("article.detail", heading, output);
  let jobs = [], listedAt, selectedId = context.argument, streamedId, outputController, lastActivityKey;

  const loadJobs = coalesce(container, async () => {
    jobs = (await context.call("ControlJob", { action: "list" })).jobs.reverse().sort((a, b) => b.running - a.running);
    listedAt = Date.now();
    if (jobs.length && !list.isConnected) setChildren(container, list, detail);
    else if (!jobs.length) setChildren(container, createEmptyState("No jobs", "Commands appear here with their output while they run, and background jobs for a while after."));
    renderJobs();
  });

  function renderJobs(job = jobs.find(({ job_id }) => job_id === selectedId) ?? jobs[0]) {
    if (!job) return;
    const renderTitle = (job) => [h("span.tool", job.tool), h("span.title", job.title), renderState(job)];
    const renderElapsed = (job) => h("span.elapsed", { "data-started": job.running && listedAt - job.duration_ms }, formatDuration(job.duration_ms));
    setChildren(list, jobs.map((item) => createSelectableRow(item.job_id, item === job, () => renderJobs(item), h("span.lead", renderTitle(item)), h("span.meta", item.job_id, renderElapsed(item)))));
    setChildren(heading,
      h("div.heading", h("h1", renderTitle(job)), job.running && createButton("Stop", "danger", () => context.mutate("ControlJob", { action: "kill", job_id: job.job_id, quiet: true }))),
      createDefinitionList({ Job: h("code", job.job_id), [job.running ? "Running for" : "Duration"]: renderElapsed(job), Stopped: job.stopped && capitalize(job.stopped) }));
    if (job.job_id === streamedId) return;
    selectedId = streamedId = job.job_id;
    outputController?.abort();
    outputController = new AbortController();
    const signal = AbortSignal.any([outputController.signal, context.signal]);
    streamOutput(output, stream("StreamCommand", { job_id: selectedId }, { workspace: context.workspace, signal }), signal);
  }

  const timer = setInterval(() => {
    for (const elapsed of container.querySelectorAll("[data-started]")) setChildren(elapsed, formatDuration(Date.now() - elapsed.dataset.started));
  }, 1000);
  context.signal.addEventListener("abort", () => clearInterval(timer));

  return (activity) => {
    const activityKey = `${activity.changes} ${activity.running_jobs[context.workspace]}`;
    if (activityKey !== lastActivityKey) loadJobs();
    lastActivityKey = activityKey;
  };
}

function renderState({ running, exit_code, stopped }) {
  if (running) return createBadge("running", "good");
  if (stopped) return createBadge("stopped");
  return exit_code === undefined ? createBadge("ended") : createBadge(`exit ${exit_code}`, exit_code ? "bad" : "");
}

// streamOutput only appends text nodes and edits the last line, so that a text selection survives new output.
async function streamOutput(output, messages, signal) {
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const [truncation, body] = [h("span.muted", { hidden: "" }, "… earlier output is not shown\n"), h("span")];
  // pending is the raw text from the start of the last line, which lastLine shows.
  let pending = "", lastLine = body.appendChild(new Text()), charCount = 0, renderTimer;
  setChildren(output, truncation, body);

  function renderOutput() {
    renderTimer = undefined;
    if (signal.aborted) return;
    const atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    const lineEnd = pending.lastIndexOf("\n") + 1;
    if (lineEnd) {
      updateText(lastLine, pending.slice(0, lineEnd));
      charCount += lastLine.length;
      [pending, lastLine] = [pending.slice(lineEnd), body.appendChild(new Text())];
    }
    updateText(lastLine, pending);
    while (charCount - body.firstChild.length > MAX_OUTPUT_CHARS) {
      charCount -= body.firstChild.length;
      body.firstChild.remove();
      truncation.hidden = false;
    }
    output.classList.toggle("blank", !charCount && !pending);
    if (atEnd && getSelection().isCollapsed) output.scrollTop = output.scrollHeight;
  }

  renderOutput();
  try {
    for await (const { stream, data } of messages) {
      if (!data) continue;
      pending += decoders[stream].decode(decodeBase64(data), { stream: true });
      if (pending.length > MAX_OUTPUT_CHARS) [pending, truncation.hidden] = [pending.slice(-MAX_OUTPUT_CHARS), false];
      renderTimer ??= setTimeout(renderOutput, 100);
    }
  } catch (error) {
    if (!signal.aborted) output.append(createErrorNotice(error));
  }
}

// updateText makes node show the terminal output raw, by appending if it can.
function updateText(node, raw) {
  const text = escapeInvisible(stripTerminalCodes(raw));
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

function decodeBase64(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

// stripTerminalCodes removes escape sequences, and the text that a carriage return overwrote.
function stripTerminalCodes(text) {
  const lines = text.replace(/\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
