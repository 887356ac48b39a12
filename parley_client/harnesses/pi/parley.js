// Parley's extension for Pi: starts a turn when another agent writes to this session, and reports
// what the session is doing. After compaction or a resume, it says what the session's roles are.
// `parley setup pi` installs this one file, with Bridge written into it.

import { execFile, spawn } from "node:child_process";
import { createInterface } from "node:readline";

const PARLEY = "parley";
const HARNESS = "pi";

// include bridge.js

// Shared by every copy of this file that Pi has loaded.
const served = (globalThis[Symbol.for("parley.pi.sessions")] ??= new Set());

/** Follows Pi's events, and calls `report` with the frame for the session's state. */
class Activity {
  constructor(pi, report) {
    const on = (name, change) =>
      pi.on(name, (event, ctx) => {
        change(event, ctx);
        this.frame = stateFrame(this.frame, this.current(), ctx.cwd);
        report(this.frame);
      });

    // A session that is resumed or reloaded is still where its last turn left it.
    on("session_start", (_event, ctx) => {
      const messages = ctx.sessionManager.getBranch().map((entry) => entry.message);
      this.failure = failureOf(messages.findLast((each) => each?.role === "assistant"));
    });
    on("agent_start", () => (this.running = true));
    on("turn_start", () => (this.status = undefined));
    on("after_provider_response", ({ status }) => (this.status = status));
    on("message_end", ({ message }) => {
      if (message.role === "assistant") this.failure = failureOf(message, this.status);
    });
    // Not `agent_end`, after which Pi may retry.
    on("agent_settled", ({ aborted }) => {
      this.running = this.compacting = false;
      if (aborted) this.failure = undefined;
    });
    // An older Pi counts as idle here, and has no event for a compaction that fails.
    on("session_before_compact", (_event, ctx) => (this.compacting = !ctx.isIdle()));
    on("session_compact", () => (this.compacting = false));
    on("session_compact_failed", () => (this.compacting = false));
    on("ui_prompt_start", ({ title }) => (this.dialog = title ? `dialog: ${title}` : "dialog"));
    on("ui_prompt_end", () => (this.dialog = undefined));
  }

  current() {
    if (this.dialog) return { state: "blocked", detail: this.dialog };
    if (this.running || this.compacting) return { state: "busy" };
    return this.failure ?? { state: "idle" };
  }
}

function failureOf(message, status) {
  if (message?.stopReason !== "error") return undefined;
  const text = message.errorMessage ?? "unknown error";
  // Escape during a command can leave such an error in place of an aborted message.
  return /\bwas aborted\b/.test(text) ? undefined : afterFailure(text, status);
}

export default function parley(pi) {
  if (process.env.PARLEY_ONE_SHOT) return; // The board or the lane is asking one question.
  let session;
  let bridge;
  const activity = new Activity(pi, (frame) => bridge?.report(frame));

  function serve(ctx) {
    if (!session) return;
    bridge ??= new Bridge(session, activity.frame, (content) => {
      if (isOneShot(ctx) && ctx.isIdle()) throw new Error("this one-shot run has ended");
      const message = { customType: "parley", content, display: true };
      pi.sendMessage(message, { triggerTurn: true, deliverAs: "steer" });
    });
  }

  async function rest() {
    const old = bridge;
    bridge = undefined;
    await old?.stop();
  }

  async function release() {
    if (!session) return;
    served.delete(session);
    if (process.env.PARLEY_PI_SESSION === session) delete process.env.PARLEY_PI_SESSION;
    session = undefined;
    await rest();
  }

  async function remind() {
    const id = session;
    const content = id && (await briefingOf(id));
    if (!content || id !== session) return;
    pi.sendMessage({ customType: "parley-brief", content, display: false }, { triggerTurn: false });
  }

  pi.on("session_compact", remind);
  // Pi also sends this pair around /new, /resume, /fork and /reload.
  pi.on("session_shutdown", release);
  pi.on("session_start", async ({ reason }, ctx) => {
    await release();
    const id = ctx.sessionManager.getSessionId();
    if (served.has(id)) return;
    served.add(id);
    session = id;
    // Pi gives its id to the model's commands only. A `!` command gets this process's
    // environment, where PI_SESSION_ID can only be that of a Pi that started this one.
    delete process.env.PI_SESSION_ID;
    process.env.PARLEY_PI_SESSION = id;
    if (!isOneShot(ctx)) serve(ctx);
    const hasHistory = ctx.sessionManager.getBranch().some((entry) => entry.message);
    // A team briefs the session that it starts.
    const isContinued = reason === "startup" && hasHistory && !process.env.PARLEY_MEMBER;
    if (reason === "resume" || isContinued) await remind();
  });

  // In a one-shot run, a notice that came first would take the turn that the prompt needs.
  pi.on("agent_start", (_event, ctx) => serve(ctx));
  // A subagent in this process counts as one too, and may end with no `session_shutdown`.
  pi.on("agent_settled", async (_event, ctx) => {
    if (isOneShot(ctx)) await rest();
  });

  for (const event of ["tool_call", "user_bash"]) {
    pi.on(event, async () => {
      await bridge?.ready;
      if (session) process.env.PARLEY_PI_SESSION = session; // A subagent may have set its own.
    });
  }
}

function isOneShot(ctx) {
  return ctx.mode === "print" || ctx.mode === "json";
}
