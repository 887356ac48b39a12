"""What Codex's word for a thread, or for its failed turn, means as a state. No I/O."""

from parley_client.store.session_states import (
    BLOCKED,
    BUSY,
    GONE,
    IDLE,
    LIMITED,
    UNKNOWN,
    SessionState,
)

CLOSED = SessionState(GONE, detail="its Codex session is not open")
NOT_UNDERSTOOD = SessionState(UNKNOWN, detail="Codex gave an answer that Parley does not know")

_WAITS = {"waitingOnApproval": "permission prompt", "waitingOnUserInput": "question to the user"}
_LIMITS = ("usageLimitExceeded", "rateLimitExceeded", 429)
_LOGIN = ("unauthorized", 401)
_BILLING = (
    *("apiKeySpendLimitExceeded", "projectSpendLimitExceeded", "organizationSpendLimitExceeded"),
    402,
)
# Codex counts these as usage limits, and only its message tells them from one that will reset.
_BILLING_MESSAGES = (
    "Quota exceeded",
    "To use Codex with your ChatGPT plan",
    "Your workspace is out of credits",
    "You hit your spend cap",
)
_RESET = "try again at "
_LONGEST_QUOTE = 120


def of_status(status: object) -> SessionState | None:
    """None if its last turn failed, so that only the turn can tell."""
    match status:
        case {"type": "idle"}:
            return SessionState(IDLE)
        case {"type": "active", "activeFlags": []}:
            return SessionState(BUSY)
        case {"type": "active", "activeFlags": list(flags)}:
            for flag, detail in _WAITS.items():
                if flag in flags:
                    return SessionState(BLOCKED, detail=detail)
        case {"type": "notLoaded"}:
            return CLOSED
        case {"type": "systemError"}:
            return None
    return NOT_UNDERSTOOD


def of_last_turn(page: object) -> SessionState | None:
    """For a thread that has had an error. None if the turn's end is not recorded yet."""
    match page:
        case {"data": [{"error": {"message": str(message)} as error} as turn]}:
            failed = _of_error(error.get("codexErrorInfo"), message)
            return failed._replace(since=moment(turn.get("completedAt")))
        case {"data": [{"completedAt": None}]}:
            return None
        case {"data": [] | [{"completedAt": int()}]}:  # The error came between turns.
            return SessionState(IDLE, detail="Codex reported an error")
    return NOT_UNDERSTOOD


def moment(seconds: object) -> float:
    """0 for what is no time."""
    return float(seconds) if isinstance(seconds, int) and 0 < seconds < 2**35 else 0.0


def _of_error(kind: object, message: str) -> SessionState:
    if isinstance(kind, dict):
        match list(kind.values()):
            case [{"httpStatusCode": code}]:
                kind = code
    if kind in _BILLING or (kind in _LIMITS and message.startswith(_BILLING_MESSAGES)):
        return SessionState(LIMITED, detail=f"billing error: {_quote(message)}", billing=True)
    if kind in _LOGIN:
        return SessionState(BLOCKED, detail="it needs you to log in, and then to prompt it")
    if kind in _LIMITS:
        when = message.replace("Try", "try").partition(_RESET)[2].rstrip(".")
        reset = f"; {_RESET}{_quote(when)}" if when else ""
        return SessionState(LIMITED, detail=f"usage limit{reset}")
    return SessionState(IDLE, detail=f"its last turn failed: {_quote(message)}")


def _quote(text: str) -> str:
    line = "".join(each if each.isprintable() else " " for each in text[:_LONGEST_QUOTE])
    return line + "…" if len(text) > _LONGEST_QUOTE else line
