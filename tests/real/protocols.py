"""The three model APIs: reading a request, and writing an answer as server-sent events."""

import json
from typing import NamedTuple


class Call(NamedTuple):
    """An answer that runs a shell command. An answer in words is a string."""

    id: str
    command: str


class Use(NamedTuple):
    """An answer that uses any tool."""

    tool: str
    input: object
    """Its arguments, or the text for a tool of Codex's that takes free text."""
    id: str = ""


class Entry(NamedTuple):
    role: str
    """`assistant`, `tool`, `user` or `system`."""
    text: str
    call: str | None = None
    """The call whose output this is."""


def _text(content):
    if isinstance(content, list):
        return "\n".join(_text(part.get("text")) for part in content)
    return content or ""


def _typed(*events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events]


class Messages:
    """Anthropic's, for Claude Code."""

    @staticmethod
    def entries(body):
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield Entry("tool", _text(block.get("content")), block["tool_use_id"])
                else:
                    yield Entry(message["role"], block.get("text", ""))

    @staticmethod
    def events(answer, body, identifier):
        if isinstance(answer, Call):
            answer = Use("Bash", {"command": answer.command}, answer.id)
        if isinstance(answer, Use):
            call = answer.id or f"call_{identifier}"
            block = {"type": "tool_use", "id": call, "name": answer.tool, "input": {}}
            arguments = json.dumps(answer.input)
            delta, stop = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
        else:
            block = {"type": "text", "text": ""}
            delta, stop = {"type": "text_delta", "text": answer}, "end_turn"
        usage = {"input_tokens": 1000, "output_tokens": 10}
        message = {"id": f"msg_{identifier}", "type": "message", "role": "assistant"}
        message |= {"model": body["model"], "content": [], "usage": usage}
        return _typed(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        )


class Responses:
    """OpenAI's, for Codex."""

    @staticmethod
    def entries(body):
        for item in body["input"]:
            if item.get("type") in ("function_call_output", "custom_tool_call_output"):
                yield Entry("tool", _text(item["output"]), item.get("call_id"))
            elif item.get("type") != "additional_tools":
                role = item.get("role", "assistant").replace("developer", "system")
                yield Entry(role, _text(item.get("content")))

    @staticmethod
    def events(answer, body, identifier):
        if isinstance(answer, Call):
            item = {"type": "function_call", "call_id": answer.id, "name": "exec_command"}
            item["arguments"] = json.dumps({"cmd": answer.command, "yield_time_ms": 30000})
        elif isinstance(answer, Use) and isinstance(answer.input, str):
            item = {"type": "custom_tool_call", "call_id": answer.id, "name": answer.tool}
            item["input"] = answer.input
        elif isinstance(answer, Use):
            namespace, _, name = answer.tool.rpartition("__")
            item = {"type": "function_call", "call_id": answer.id, "namespace": namespace or None}
            item |= {"name": name, "arguments": json.dumps(answer.input)}
        else:
            content = [{"type": "output_text", "text": answer}]
            item = {"type": "message", "role": "assistant", "content": content}
        usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
        return _typed(
            {"type": "response.output_item.done", "item": item},
            {
                "type": "response.completed",
                "response": {"id": f"resp_{identifier}", "usage": usage},
            },
        )


class ChatCompletions:
    """For all but Claude Code and Codex."""

    @staticmethod
    def entries(body):
        for message in body["messages"]:
            role = message["role"].replace("developer", "system")
            yield Entry(role, _text(message.get("content")), message.get("tool_call_id"))

    @staticmethod
    def events(answer, body, identifier):
        if isinstance(answer, Call):
            offered = [tool.get("function", {}).get("name") for tool in body.get("tools", [])]
            shell = "run_shell_command" if "run_shell_command" in offered else "bash"
            answer = Use(shell, {"command": answer.command, "description": "A command"}, answer.id)
        if isinstance(answer, Use):
            function = {"name": answer.tool, "arguments": json.dumps(answer.input)}
            call = {"index": 0, "id": answer.id, "type": "function", "function": function}
            delta, stop = {"tool_calls": [call]}, "tool_calls"
        else:
            delta, stop = {"content": answer}, "stop"
        choices = [{"delta": {"role": "assistant"} | delta}, {"delta": {}, "finish_reason": stop}]
        chunks = [{"id": identifier, "choices": [{"index": 0} | choice]} for choice in choices]
        usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
        chunks.append({"id": identifier, "choices": [], "usage": usage})
        return [*(f"data: {json.dumps(chunk)}" for chunk in chunks), "data: [DONE]"]


BY_PATH = {
    "/v1/messages": Messages,
    "/v1/responses": Responses,
    "/v1/chat/completions": ChatCompletions,
}
