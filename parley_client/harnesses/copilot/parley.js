// Parley's extension for GitHub Copilot CLI: starts a turn when another agent writes to this
// session, reports what the session is doing, and repeats its brief when it may have lost that.
// `parley setup copilot` installs this one file, with Bridge written into it.
//
// Copilot runs it as a process of its own for each session. It registers no hook and no permission
// handler, for which Copilot would ask the user in every repository.

import { execFile, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { joinSession } from "@github/copilot-sdk/extension";

const PARLEY = "parley";
const HARNESS = "copilot";
const END_TIMEOUT_MS = 4_000; // Copilot kills us after five seconds.

// include bridge.js

// By the first part of the names of its `requested` and `completed` events.
const DIALOGS = {
  elicitation: "question",
  user_input: "question",
  exit_plan_mode: "plan approval",
  session_limits_exhausted: "session limit",
};

/** What the session is doing, going by its events. */
class Activity {
  directory = process.cwd();
  dialogs = new Map();
  answeredAt = 0;

  see({ type, data, agentId, timestamp }) {
    const [kind, step] = type.split(".");
    if (Object.hasOwn(DIALOGS, kind)) {
      if (step === "requested") this.dialogs.set(data.requestId, DIALOGS[kind]);
      else this.dialogs.delete(data.requestId);
    }
    // A hook of ours runs when a permission prompt opens. We may hear of that after the answer.
    if (type === "hook.start" && data.input?.notificationType === "permission_prompt") {
      if (data.input.timestamp >= this.answeredAt) this.dialogs.set("tool", "permission prompt");
    }
    if (type === "permission.completed" && data.decisionSource === "human_response") {
      this.answeredAt = Date.parse(timestamp);
      this.dialogs.delete("tool");
    }
    if (!agentId) this.seeOwn(type, data);
  }

  /** A subagent's dialog needs the person too, but its turns and failures are its own. */
  seeOwn(type, data) {
    switch (type) {
      case "assistant.turn_start":
        this.running = true;
        this.failure = undefined;
        break;
      case "model.call_failure": // Copilot then waits, and tries again.
        if (data.statusCode === 429) this.failure = failureOf(data.errorMessage, data);
        break;
      case "assistant.message":
      case "abort":
        this.failure = undefined;
        break;
      case "session.error":
        this.failure = failureOf(data.message, data);
        break;
      case "assistant.idle": // Sooner than the next, if a command runs in the background.
        this.running = false;
        break;
      case "session.idle":
        this.running = false;
        this.dialogs.clear();
        break;
      case "session.context_changed":
        this.directory = data.cwd ?? this.directory;
    }
  }

  current() {
    const [dialog] = this.dialogs.values();
    if (dialog) return { state: "blocked", detail: dialog };
    if (this.failure?.state === "limited") return this.failure;
    return this.running ? { state: "busy" } : (this.failure ?? { state: "idle" });
  }
}

/** The words go to the store, and a refused login or a provider's address may show a key. */
function failureOf(message, { errorType, statusCode }) {
  if (errorType === "authentication") return afterFailure("", 401);
  const status = { quota: 402, rate_limit: 429 }[errorType] ?? statusCode;
  return afterFailure((message ?? "unknown error").replace(/\w+:\/\/\S+/g, "URL"), status);
}

/** Gives the model `notice`, after the brief if that is due. */
async function tell(notice = "") {
  const isDue = needsBrief;
  needsBrief = false;
  const prompt = [isDue ? await briefingOf(id) : "", notice].filter(Boolean).join("\n\n");
  if (!prompt) return;
  const session = await joined;
  // Sent as the user's, it would push a running command into the background.
  await session.send({ prompt, source: "system", mode: "immediate" });
  if (notice) session.log(notice).catch(ignore); // Copilot shows no message of that source.
}

function follow(event) {
  activity.see(event);
  frame = stateFrame(frame, activity.current(), activity.directory);
  bridge.report(frame);
  if (event.type === "session.compaction_complete" && !event.agentId && event.data.success) {
    needsBrief = true;
  }
  // Only within a turn: an idle session would spend one on it.
  if (needsBrief && activity.running) tell().catch(ignore);
}

const id = process.env.SESSION_ID;
const activity = new Activity();
let frame = stateFrame(undefined, activity.current(), activity.directory);
// One that already holds a role was resumed or cleared, unless a team has just started it.
let needsBrief = process.env.PARLEY_COPILOT_BRIEFED !== id;
const bridge = new Bridge(id, frame, tell);
// Copilot waits for this before the first prompt, whose `parley join` then finds the bridge up.
const joined = bridge.ready.then(() => joinSession({}));

// After /clear, the next session gets our roles only if this bridge has ended in good order.
process.on("SIGTERM", async () => {
  bridge.stopped = true;
  bridge.child?.stdin?.end();
  await atMost(END_TIMEOUT_MS, bridge.ended);
  process.exit();
});
(await joined).on(follow);
