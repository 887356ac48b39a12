// Parley's extension for Pi: starts a turn when another agent writes to this session.
// `parley setup pi` installs this one file, with Bridge written into it.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const PARLEY = "parley";
const HARNESS = "pi";

// include bridge.js

// Shared by every copy of this file that Pi has loaded.
const served = (globalThis[Symbol.for("parley.pi.sessions")] ??= new Set());

export default function parley(pi) {
  let session;
  let bridge;

  function serve(ctx) {
    if (!session) return;
    bridge ??= new Bridge(session, (content) => {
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

  // Pi also sends this pair around /new, /resume, /fork and /reload.
  pi.on("session_shutdown", release);
  pi.on("session_start", async (_event, ctx) => {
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
