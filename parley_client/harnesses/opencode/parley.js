// Parley's plugin for OpenCode: starts a turn when another agent writes to a session, and reports
// what each session is doing. After compaction or a resume, it says what a session's roles are.
// `parley setup opencode` installs this one file, with Bridge written into it.

import { execFile, spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const PARLEY = "parley";
const HARNESS = "opencode";
// OpenCode names an MCP tool after its server.
const TOOL = /^parley_[a-z_]+$/;

// include bridge.js

/** True or false; undefined if Parley could not say. */
function holdsRole(session) {
  const sid = process.env.PARLEY_ID || session;
  return new Promise((resolve) => {
    execFile(PARLEY, ["whoami", "--json", `--sid=${sid}`], { timeout: 30_000 }, (error, out) =>
      resolve(error ? undefined : out.trim() !== ""),
    );
  }).catch(ignore);
}

/** The settings belong to a prompt, not to its session. One that names no agent runs as Build. */
function promptLike(last, text, isBusy) {
  const { agent, model, system, tools, variant = model?.variant } = last;
  // The newest prompt decides the form of the answer, for which the running one's sender waits.
  const format = isBusy ? last.format : undefined;
  return { agent, model, system, tools, variant, format, parts: [{ type: "text", text }] };
}

async function lastPrompt(client, id) {
  for (const query of [{ limit: 20 }, {}]) {
    const { data } = await client.session.messages({ path: { id }, query, throwOnError: true });
    const last = data.findLast((message) => message.info.role === "user");
    if (last) return last.info;
  }
  return {};
}

/** The terminal UI runs plugins in a worker thread, whose process.argv has no arguments. */
async function commandLine() {
  if (process.platform === "linux") {
    return (await readFile("/proc/self/cmdline", "utf8")).split("\0");
  }
  const options = ["-ww", "-o", "args=", "-p", String(process.pid)];
  return (await promisify(execFile)("ps", options)).stdout.split(/\s+/);
}

/** The session that `opencode --session ID` or `--continue` opens, which no event announces. */
async function resumedSession(client) {
  const words = (await commandLine()).flatMap((word) => word.split(/(?<=^--session|^-s)=/));
  if (words.includes("run") || words.includes("--fork")) return undefined;
  const named = words.findIndex((word) => word === "-s" || word === "--session");
  if (named >= 0) return words[named + 1];
  if (!words.includes("-c") && !words.includes("--continue")) return undefined;
  const { data } = await client.session.list({ throwOnError: true });
  return data.filter((each) => !each.parentID).sort((a, b) => b.time.updated - a.time.updated)[0]?.id;
}

function failureOf(error) {
  if (!error || error.name === "MessageAbortedError") return undefined; // That is Escape.
  const { message = error.name, statusCode, responseBody } = error.data ?? {};
  return afterFailure(message, statusCode, responseBody);
}

/** What the sessions are doing, by OpenCode's events. A subagent is a session with a parent. */
class Activity {
  constructor(directory, report) {
    this.directory = directory;
    this.report = report;
    this.sessions = new Map();
  }

  of(id) {
    if (!this.sessions.has(id)) this.sessions.set(id, { id, prompts: new Map() });
    return this.sessions.get(id);
  }

  isBusy(id) {
    return this.sessions.get(id)?.busy === true;
  }

  follow({ type, properties }) {
    const id = properties.sessionID ?? properties.part?.sessionID ?? properties.info?.id;
    const change = Activity.CHANGES[type];
    if (!id || !change) return;
    const session = this.of(id);
    if (change(session, properties) === false) return;
    for (let each = session; each; each = this.sessions.get(each.parent)) {
      this.report(each.id, this.frame(each.id));
    }
    if (type === "session.deleted") this.sessions.delete(id);
  }

  /** What each event does to its session. False if nothing. */
  static CHANGES = {
    "session.created": (session, { info }) => (session.parent = info.parentID),
    "session.updated": (session, { info }) => (session.parent = info.parentID),
    "session.deleted": Activity.settle,
    "session.status": (session, { status }) => {
      if (status.type === "idle") return Activity.settle(session);
      session.busy = session.hasRun = true;
      if (status.type !== "retry") return;
      const failure = afterFailure(status.message);
      session.retrying = failure.state === "limited" ? failure : undefined;
    },
    // Each retry is announced as "busy", but the limit is over only once the model answers.
    "message.part.updated": (session, { part }) => {
      if (part.type !== "step-start") return false;
      session.retrying = session.failure = undefined;
    },
    "session.error": (session, { error }) => (session.failure = failureOf(error)),
    "permission.asked": (session, { id, permission }) =>
      session.prompts.set(id, `permission prompt: ${permission}`),
    "question.asked": (session, { id }) => session.prompts.set(id, "question"),
    "permission.replied": Activity.answer,
    "question.replied": Activity.answer,
    "question.rejected": Activity.answer,
  };

  static answer(session, { requestID }) {
    session.prompts.delete(requestID);
  }

  static settle(session) {
    session.busy = false;
    session.retrying = undefined;
    session.prompts.clear(); // No event closes those of a turn that is aborted.
  }

  /** For a session whose last turn was in an earlier OpenCode. */
  async recall(client, id) {
    if (this.of(id).hasRun) return;
    const query = { limit: 1 };
    const { data } = await client.session.messages({ path: { id }, query, throwOnError: true });
    const error = data.at(-1)?.info.error;
    if (this.of(id).hasRun) return;
    this.follow({ type: "session.error", properties: { sessionID: id, error } });
  }

  frame(id) {
    const session = this.of(id);
    session.frame = stateFrame(session.frame, this.current(session), this.directory);
    return session.frame;
  }

  current(session) {
    const family = this.withSubagents(session);
    const [prompt] = family.flatMap((each) => [...each.prompts.values()]);
    if (prompt) return { state: "blocked", detail: prompt };
    if (!session.busy) return session.failure ?? { state: "idle" };
    return family.find((each) => each.retrying)?.retrying ?? { state: "busy" };
  }

  withSubagents(session) {
    const children = [...this.sessions.values()].filter((each) => each.parent === session.id);
    return [session, ...children.flatMap((each) => this.withSubagents(each))];
  }
}

/**
 * Adds a session's briefing to its requests, from its compaction or resume on. A stored message
 * could start a turn. The text stays in one place, so that the provider's cache goes on fitting.
 */
class Reminders {
  constructor() {
    this.startedAt = Date.now();
    this.sessions = new Map();
  }

  async addTo(messages) {
    const prompt = messages.findLast(({ info }) => info.role === "user");
    if (!prompt) return;
    const { sessionID, id: anchor } = prompt.info;
    const summary = messages.findLast(({ info }) => info.summary === true)?.info.id;
    let known = this.sessions.get(sessionID);
    if (!known || (summary && summary !== known.summary)) {
      const isResumed = messages[0].info.time.created < this.startedAt;
      // A team briefs the session that it starts.
      const isDue = known || (isResumed && !process.env.PARLEY_MEMBER);
      known = { summary, anchor, text: isDue ? await briefingOf(sessionID) : "" };
      this.sessions.set(sessionID, known);
    }
    const at = messages.findIndex(({ info }) => info.id === known.anchor);
    if (!known.text || at < 0) return;
    const part = { type: "text", text: known.text, synthetic: true };
    messages[at] = { ...messages[at], parts: [part, ...messages[at].parts] };
  }
}

// Shared by every copy of this file. OpenCode starts a plugin once for each directory.
const served = (globalThis[Symbol.for("parley.opencode.directories")] ??= new Set());

export const Parley = async ({ client, directory }) => {
  if (process.env.PARLEY_ONE_SHOT) return {}; // The board or the lane is asking one question.
  if (served.has(directory)) return {};
  served.add(directory);
  const bridges = new Map();
  const activity = new Activity(directory, (id, frame) => bridges.get(id)?.report(frame));
  const prompts = new Map();
  const reminders = new Reminders();
  let latest;
  let disposed = false;

  async function notify(id, text) {
    // OpenCode fails to list the messages of a session in which a prompt had a `format`.
    const last = await lastPrompt(client, id).catch(
      (error) => prompts.get(id) ?? Promise.reject(error),
    );
    const body = promptLike(last, text, activity.isBusy(id));
    await client.session.promptAsync({ path: { id }, body, throwOnError: true });
  }

  function serve(id) {
    if (!disposed && !bridges.has(id)) {
      bridges.set(id, new Bridge(id, activity.frame(id), (text) => notify(id, text)));
      activity.recall(client, id).catch(ignore);
    }
    return bridges.get(id);
  }

  /** The session may be about to join, which reports whether it can be woken. */
  async function beforeUse(id) {
    latest = id;
    await serve(id)?.ready;
  }

  async function serveIfMember(id) {
    if (id && !bridges.has(id) && (await holdsRole(id))) serve(id);
  }

  function release(id) {
    const bridge = bridges.get(id);
    bridges.delete(id);
    return bridge?.stop();
  }

  // Sessions never close, so helpers would pile up. The latest is spared a restart on each turn.
  async function releaseUnneeded() {
    const atRest = (id) => id !== latest && !activity.isBusy(id);
    for (const id of [...bridges.keys()]) {
      if (atRest(id) && (await holdsRole(id)) === false && atRest(id)) await release(id);
    }
  }

  async function follow({ type, properties }) {
    const id = properties.sessionID;
    const wasBusy = activity.isBusy(id);
    activity.follow({ type, properties });
    if (type === "session.deleted") {
      prompts.delete(properties.info.id);
      await release(properties.info.id);
    }
    if (type !== "session.status" || activity.isBusy(id) === wasBusy) return;
    await (wasBusy ? releaseUnneeded() : serveIfMember(id));
  }

  // Not awaited: OpenCode answers no request until its plugins have started.
  resumedSession(client).then(serveIfMember).catch(ignore);

  return {
    event: async ({ event }) => void follow(event).catch(ignore),
    "chat.message": async ({ sessionID }, { message }) => void prompts.set(sessionID, message),
    "experimental.chat.messages.transform": (_input, { messages }) =>
      reminders.addTo(messages).catch(ignore),
    "shell.env": async ({ sessionID }, { env }) => {
      // Set even when empty, to hide the id of an OpenCode that started this one.
      env.PARLEY_OPENCODE_SESSION = sessionID ?? "";
      if (sessionID) await beforeUse(sessionID);
    },
    // One MCP server serves every session, and OpenCode does not tell it which one calls.
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!TOOL.test(tool) || !args) return;
      args._session = sessionID; // Also over one that the model copied from an earlier call.
      await beforeUse(sessionID);
    },
    dispose: async () => {
      disposed = true;
      served.delete(directory);
      await Promise.all([...bridges.keys()].map(release));
    },
  };
};
