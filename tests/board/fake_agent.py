"""The program behind fakes.py: `fake_agent.py DIRECTORY PROGRAM ARGUMENT...`."""

import fcntl
import json
import os
import re
import signal
import sys
import time


def role_of(prompt):
    """Who the board's prompt is for."""
    if worker := re.match(r"You are the worker for unit ([\w-]+)", prompt):
        return f"worker:{worker[1]}"
    if prompt.startswith("You are the coordinator. The review found blockers"):
        return "triage"
    role = re.match(r"You are the (\w+)", prompt)
    return role[1] if role else "unknown"


def holds(path, text):
    if not os.path.isfile(path):
        return False
    with open(path) as file:
        return text in file.read()


def choose(script, call, earlier):
    if call["model"] in script["refused"]:
        return None, {"end": "http_error", "status": 404, "words": f"no model {call['model']}"}
    names = (call["role"], call["role"].partition(":")[0])
    for rule in script["rules"]:
        fits = rule["role"] in names and rule["prompt"] in call["stdin"]
        if fits and all(holds(*each) for each in rule["holds"].items()):
            return None, rule["step"]
    for name in names:
        if role := script["roles"].get(name):
            taken = sum(each["script"] == name for each in earlier[role["after"] :])
            return name, role["steps"][min(taken, len(role["steps"]) - 1)]
    return None, {"end": "crash", "words": f"no step is scripted for {call['role']}"}


def record(directory, argv, resumed):
    """Returns the call and its step. `resumed` is the thread that it was told to continue."""
    prompt = sys.stdin.buffer.read().decode("utf-8", "replace")
    call = {"role": role_of(prompt), "argv": argv, "stdin": prompt, "env": dict(os.environ)}
    call |= {"cwd": os.getcwd(), "pid": os.getpid(), "resumed": bool(resumed)}
    call |= {"program": argv[0], "model": option(argv, "--model") or "default"}
    with open(f"{directory}/calls.jsonl", "a+") as log, open(f"{directory}/script.json") as script:
        fcntl.flock(log, fcntl.LOCK_EX)
        log.seek(0)
        earlier = [json.loads(line) for line in log]
        call["thread"] = resumed or f"00000000-0000-7000-8000-{len(earlier):012x}"
        call["script"], step = choose(json.load(script), call, earlier)
        log.write(json.dumps(call) + "\n")
    return call, step


def wait(directory, path=None):
    while not (path and os.path.exists(path)):
        if not os.path.exists(f"{directory}/script.json"):  # The test is over.
            os._exit(1)
        time.sleep(0.02)


def act(directory, step):
    if "wait_for" in step:
        wait(directory, step["wait_for"])
    for path, text in step.get("files", {}).items():
        if text is not None:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            with open(path, "w", newline="") as file:
                file.write(text)
        elif os.path.lexists(path):
            os.unlink(path)
    if "sh" in step and os.system(f"exec >&2; set -e; {step['sh']}"):
        sys.exit("the step's command failed")
    if step["end"] == "crash":
        sys.exit(step.get("words", "Segmentation fault"))
    if step["end"] == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        parent = os.getpid()
        if os.fork() == 0:
            os.setsid()
            with open(f"{directory}/hung.jsonl", "a") as log:
                log.write(json.dumps([parent, os.getpid()]) + "\n")
        wait(directory)


def emit(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def option(argv, name):
    if name in argv:
        return argv[argv.index(name) + 1]
    return next((each.partition("=")[2] for each in argv if each.startswith(f"{name}=")), None)


def as_text(step):
    said = step.get("answer", "ok")
    return said if isinstance(said, str) else json.dumps(said)


def add_turn(directory, call, cost=0):
    """Returns the thread's turns and cost so far, which is what the programs report."""
    with open(f"{directory}/{call['thread']}.turns", "a+") as turns:
        print(cost, file=turns)
        turns.seek(0)
        costs = list(map(float, turns))
    return len(costs), sum(costs)


def claude(directory, argv):
    call, step = record(directory, argv, option(argv, "--resume"))
    act(directory, step)
    cost, failed = step.get("cost", 0.01), step["end"] == "http_error"
    turns, total = (0, 0) if failed else add_turn(directory, call, cost)
    result = {"subtype": "success", "is_error": False, "result": as_text(step)}
    result |= {"total_cost_usd": total, "session_id": call["thread"]}
    result["usage"] = {"input_tokens": 1000 * turns, "output_tokens": 100 * turns}
    if failed:
        result |= {"is_error": True, "api_error_status": step["status"]}
        result["result"] = step.get("words", f"API Error: Request rejected ({step['status']})")
    elif cost >= float(option(argv, "--max-budget-usd") or "inf"):
        result |= {"is_error": True, "subtype": "error_max_budget_usd"}
        result["errors"] = ["Reached maximum budget"]
    elif step["end"] == "answer" and option(argv, "--json-schema"):
        result["structured_output"] = step["answer"]
    emit("result", **result)
    return int(result["is_error"])


def codex(directory, argv):
    os.chdir(option(argv, "--cd") or ".")
    call, step = record(directory, argv, option(argv, "resume"))
    emit("thread.started", thread_id=call["thread"])
    emit("turn.started")
    act(directory, step)
    if step["end"] == "http_error":
        said = [step["status"] and f"unexpected status {step['status']}", step.get("words")]
        message = ": ".join(filter(None, said))
        emit("error", message=message)
        emit("turn.failed", error={"message": message})
        return 1
    if step["end"] == "answer":
        emit("item.completed", item={"type": "agent_message", "text": as_text(step)})
    turns, _ = add_turn(directory, call)
    emit("turn.completed", usage={"input_tokens": 1000 * turns, "output_tokens": 100 * turns})
    return 0


def pi(directory, argv):
    call, step = record(directory, argv, option(argv, "--session"))
    emit("session", id=call["thread"])
    act(directory, step)
    message = {"role": "assistant", "stopReason": "stop"}
    if step["end"] == "http_error":
        words = f"{step['status'] or ''} {step.get('words', 'Rejected')}"
        message |= {"stopReason": "error", "errorMessage": words.strip()}
    else:
        usage = {"input": 1000, "output": 100, "cost": {"total": step.get("cost", 0.01)}}
        message |= {"content": [{"type": "text", "text": as_text(step)}], "usage": usage}
    emit("message_end", message=message)
    return 0


def opencode(directory, argv):
    session = option(argv, "--session")
    call, step = record(directory, argv, session and session.removeprefix("ses_"))
    session = session or "ses_" + call["thread"].replace("-", "")
    act(directory, step)
    if step["end"] == "http_error":
        data = {"message": step.get("words", "Rejected"), "statusCode": step["status"]}
        emit("error", error={"name": "APIError", "data": data})
        return 1
    spent = {"tokens": {"input": 1000, "output": 100}, "cost": step.get("cost", 0.01)}
    emit("text", sessionID=session, part={"text": as_text(step)})
    emit("step_finish", sessionID=session, part={"reason": "stop", **spent})
    return 0


if __name__ == "__main__":
    sys.exit(
        {each.__name__: each for each in (claude, codex, pi, opencode)}[sys.argv[2]](
            sys.argv[1], sys.argv[2:]
        )
    )
