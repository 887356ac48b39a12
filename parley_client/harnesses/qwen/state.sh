# Written by `parley setup`. Qwen Code's hooks run it, to tell Parley what a session is doing.
# It saves the word that it is given, and of the hook's input only the time.

# Only a session in a terminal has an inbox.
[ -n "$QWEN_CODE_MESSAGING_SOCKET" ] && [ -n "$QWEN_CODE_SESSION_ID" ] || exit 0
states=${0%/*}/states
file=$states/$QWEN_CODE_SESSION_ID

if [ "$1" = gone ]; then
  rm -f "$file"
else
  moment=$(grep -o '"timestamp":"[^"]*"' | head -n 1)
  [ -d "$states" ] || mkdir -p "$states"
  printf '{"state":"%s",%s}\n' "$1" "$moment" >"$file.$$" && mv -f "$file.$$" "$file"
fi
exit 0
