// For an OpenCode that a team starts: tells `launch.py` the session's id, and waits until the
// session has its roles. A resumed session also gets its first prompt from here.

import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 50;

export const ParleyLaunch = async ({ client }) => {
  const { place, resume, prompt } = JSON.parse(process.env.PARLEY_LAUNCH ?? "{}");
  if (!place) return {};

  /** False for all but the first caller: a later session, or an OpenCode that this one starts. */
  async function announce(id) {
    try {
      writeFileSync(`${place}/session`, id, { flag: "wx" });
    } catch {
      return false;
    }
    while (existsSync(place) && !existsSync(`${place}/joined`)) await sleep(POLL_MS);
    return true;
  }

  async function greet(id) {
    const { data = [] } = await client.session.messages({ path: { id } });
    // A prompt that names no agent would run as Build.
    const { agent, model } = data.findLast((each) => each.info.role === "user")?.info ?? {};
    if (!(await announce(id))) return;
    const body = { agent, model, parts: [{ type: "text", text: prompt }] };
    await client.session.promptAsync({ path: { id }, body });
  }

  if (!resume) return { "chat.message": async ({ sessionID }) => void (await announce(sessionID)) };
  // Not awaited: OpenCode answers no request until its plugins have started.
  greet(resume).catch(() => {});
  return {};
};
