const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 30_000;
const START_TIMEOUT_MS = 5_000;
const STOP_TIMEOUT_MS = 1_000;

const ignore = () => {};

/** Waits for `promise`, but never for longer than `ms`. */
function atMost(ms, promise) {
  let timer;
  const timeout = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}

/** Keeps one session's helper process running, and passes its notices to `deliver`. */
class Bridge {
  constructor(session, deliver) {
    this.session = session;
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
