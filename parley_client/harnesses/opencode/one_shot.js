// The plugin of one call by the board or the lane. OpenCode was started outside the tree, for the
// reason that one_shot.py gives, and this makes it work as if it were inside.

import { writeSync } from "node:fs";
import { join, relative, resolve } from "node:path";

// OpenCode's own waits are shorter. A provider may ask for hours, and OpenCode would obey.
const LONGEST_WAIT_MS = 60_000;
// OpenCode asks again for ever, and at once, when a response ends with no reason.
const MOST_CUT_RESPONSES = 3;

// By tool: the argument that is a path from the working directory.
const PATHS = {
  bash: "workdir",
  read: "filePath",
  edit: "filePath",
  write: "filePath",
  glob: "path",
  grep: "path",
};
const PATH_IN_PATCH = /^(\*\*\* (?:(?:Add|Update|Delete) File|Move to):)(.+)$/gm;

const rulesOf = (value) => (typeof value === "string" ? { "*": value } : (value ?? {}));
const isParleys = (server) => [server.command].flat().join(" ").includes("integrations mcp");

/** Ends the run with an event like those of `opencode run`, which has no way to give up. */
function giveUp(sessionID, name, message) {
  const error = { name, data: { message } };
  writeSync(1, `\n${JSON.stringify({ type: "error", sessionID, error })}\n`);
  process.exit(1);
}

export const ParleyOneShot = async ({ worktree }) => {
  const { agent, writes, tree, readable } = JSON.parse(process.env.PARLEY_ONE_SHOT);
  const inTree = (path) => resolve(tree, path);
  let cut = 0;

  /** Rules name a file from the top of OpenCode's project, and the user meant that of the tree. */
  function rebase(permission) {
    for (const tool of ["read", "edit"]) {
      if (typeof permission?.[tool] !== "object") continue;
      const rules = Object.entries(permission[tool]).flatMap(([pattern, action]) => [
        [pattern, action],
        [`${relative(worktree, tree)}/${pattern}`, action],
      ]);
      permission[tool] = Object.fromEntries(rules);
    }
  }

  /** The last rule that fits wins, so this goes last. */
  function openDirectories(permission) {
    const rules = { ...rulesOf(permission.external_directory) };
    for (const each of [tree, ...readable]) rules[join(each, "*")] = "allow";
    delete permission.external_directory;
    permission.external_directory = rules;
  }

  return {
    config: async (config) => {
      const general = (config.permission ??= {});
      const own = ((config.agent[agent] ??= {}).permission ??= {});
      rebase(general);
      rebase(own);
      if (writes) {
        openDirectories(general); // For its subagents.
        config.instructions = [...(config.instructions ?? []), inTree("AGENTS.md")];
      } else {
        // Our agent's rules outrank OpenCode's and the user's, so they repeat those on reading.
        const secrets = { "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow" };
        own.read = { "*": "allow", ...secrets, ...rulesOf(general.read) };
        own.grep = { "*": "allow", ...rulesOf(general.grep) };
        own.glob = { "*": "allow", ...rulesOf(general.glob) };
        config.agent[agent].model ??= config.agent.build?.model;
      }
      openDirectories(own);
      for (const server of Object.values(config.mcp ?? {})) {
        if (!writes || isParleys(server)) server.enabled = false;
      }
    },

    "experimental.chat.system.transform": async (_input, { system }) => {
      const place = /^( *(?:Working directory|Workspace root folder): ).*$/gm;
      for (const [index, text] of system.entries()) {
        system[index] = text
          .replace(place, (_line, label) => label + tree)
          .replace("Is directory a git repo: no", "Is directory a git repo: yes");
      }
    },

    "tool.execute.before": async ({ tool }, { args }) => {
      cut = 0;
      if (Object.hasOwn(PATHS, tool)) args[PATHS[tool]] = inTree(args[PATHS[tool]] ?? "");
      if (tool === "apply_patch") {
        const moved = (_line, label, path) => `${label} ${inTree(path.trim())}`;
        args.patchText = args.patchText.replace(PATH_IN_PATCH, moved);
      }
    },

    event: async ({ event: { properties } }) => {
      const { sessionID, status, part } = properties ?? {};
      if (status?.type === "retry" && status.next - Date.now() > LONGEST_WAIT_MS) {
        giveUp(sessionID, "LongWait", status.message);
      }
      if (part?.type === "step-finish") {
        cut = part.reason === "unknown" ? cut + 1 : 0;
        if (cut >= MOST_CUT_RESPONSES) {
          giveUp(part.sessionID, "CutShort", "The stream ended before the response was complete.");
        }
      }
    },
  };
};
