const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 30_000;
const START_TIMEOUT_MS = 5_000;
const STOP_TIMEOUT_MS = 1_000;
const BRIEFING_TIMEOUT_MS = 10_000;

const LONGEST_DETAIL = 200;
// Providers word these as they like. "Billing" alone says nothing: mere rate limits mention it too.
const BILLING =
  /^402\b|insufficient.(quota|balance|credits|funds)|credit balance|billing_|payment required/i;
const LIMIT =
  /^429\b|(rate|usage).?limit|usage exceeded|too many requests|quota exceeded|exceeded.*quota/i;
const LOGIN = "it needs you to log in, and then to prompt it";

const ignore = () => {};

/** The state in which a failed request to the model leaves a session. */
function afterFailure(message, status, body = "") {
  const text = `${message}\n${body}`;
  // Of an answer in JSON, only the sentence is worth showing.
  const detail = /"message":\s*"((?:[^"\\]|\\.)+)"/.exec(message)?.[1] ?? message;
  if (status === 401 || /^401\b/.test(message)) return { state: "blocked", detail: LOGIN };
  if (status === 402 || BILLING.test(text)) return { state: "limited", detail, billing: true };
  if (status === 429 || LIMIT.test(text)) return { state: "limited", detail };
  return { state: "idle", detail: `its last turn failed: ${detail}` };
}

/** The frame that reports a state. It keeps the time of the `last` one if the state is the same. */
function stateFrame(last, { state, detail = "", billing = false }, directory) {
  const since = last?.state === state ? last.since : Date.now() / 1000;
  const line = detail.split("\n")[0].slice(0, LONGEST_DETAIL);
  return { type: "state", state, since, detail: line, directory, billing };
}

/** The session's brief, roles and open tasks. Empty if it holds no role. */
function briefingOf(session) {
  const command = ["prompt", `--sid=${process.env.PARLEY_ID || session}`];
  return new Promise((resolve) => {
    execFile(PARLEY, command, { timeout: BRIEFING_TIMEOUT_MS }, (error, out) =>
      resolve(error ? "" : out.trim()),
    );
  }).catch(() => "");
}

/** Waits for `promise`, but never for longer than `ms`. */
function atMost(ms, promise) {
  let timer;
  const timeout = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}

/** Keeps one session's helper running. Its notices go to `deliver`, and it is told the state. */
class Bridge {
  constructor(session, state, deliver) {
    this.session = session;
    this.state = state;
    this.deliver = deliver;
    this.retryMs = FIRST_RETRY_MS;
    // A join that ran before the helper is up would report that the session cannot be woken.
    const up = new Promise((resolve) => (this.settle = resolve));
    this.ready = atMost(START_TIMEOUT_MS, up);
    this.start();
  }

  start() {
    const startedAt = Date.now();
    this.ended = new Promise((resolve) => {
      const command = ["integrations", HARNESS, `--sid=${this.session}`];
      const child = spawn(PARLEY, command, { stdio: ["pipe", "pipe", "ignore"] });
      this.child = child;
      child.on("error", resolve).on("exit", resolve);
      child.stdin.on("error", ignore);
      child.stdin.write(`${JSON.stringify(this.state)}\n`);
      createInterface({ input: child.stdout })
        .on("error", ignore)
        .on("line", (line) => this.handle(child, line).catch(ignore));
      // The helper must not keep the harness alive. It ends by itself when its stdin closes.
      for (const handle of [child, child.stdin, child.stdout]) handle.unref?.();
    })
      .catch(ignore)
      .then(() => this.restartLater(Date.now() - startedAt));
  }

  restartLater(livedMs) {
    this.settle();
    if (this.stopped) return;
    if (livedMs > LAST_RETRY_MS) this.retryMs = FIRST_RETRY_MS;
    this.timer = setTimeout(() => this.start(), this.retryMs);
    this.timer.unref();
    this.retryMs = Math.min(2 * this.retryMs, LAST_RETRY_MS);
  }

  /** A helper that is down gets the newest frame when it starts again. */
  report(state) {
    const line = `${JSON.stringify(state)}\n`;
    if (line === `${JSON.stringify(this.state)}\n`) return;
    this.state = state;
    if (this.child?.stdin?.writable) this.child.stdin.write(line);
  }

  async handle(child, line) {
    const frame = JSON.parse(line);
    if (frame.type === "ready") this.settle();
    if (frame.type !== "wake" || this.stopped) return;
    let answer = { id: frame.id, success: true };
    try {
      await this.deliver(frame.notification);
    } catch (error) {
      answer = { id: frame.id, success: false, error: String(error?.message ?? error) };
    }
    child.stdin.write(`${JSON.stringify(answer)}\n`);
  }

  /** Waits for the end, so that a successor finds the session's lock free. */
  async stop() {
    this.stopped = true;
    this.settle();
    clearTimeout(this.timer);
    this.child?.stdin?.end();
    await atMost(STOP_TIMEOUT_MS, this.ended);
    if (this.child?.pid) this.child.kill("SIGKILL");
  }
}
