// The dialog that installs a plugin from a package, a registry, a URL or a path.

import { post } from "../../api.js";
import { ask, tell, toast } from "../../dialog.js";
import { h } from "../../dom.js";
import { lines, unmasked } from "../../format.js";
import { editor, field, input, select } from "../../forms.js";
import { go, href } from "../../router.js";
import { notice, prose, warnings } from "../../widgets.js";

const SOURCES =
  "builtin:files, builtin:fetch, builtin:toolbox, openapi:FILE_OR_URL, npm:PACKAGE, pypi:PACKAGE, a server's URL, " +
  "oci://registry/name:tag, or a path on the host's machine.";
/** @type {[string, string][]} */
const RUNTIMES = [
  ["", "A component, if it can be one"],
  ["component", "A component"],
  ["process", "A confined process"],
];

/** @param {string} line @param {number} index */
function variable(line, index) {
  const [, name, value] = line.match(/^([^=]+)=(.*)$/) ?? [];
  if (!name) throw new Error(`Variable ${index + 1} needs a name, then =, and then a value.`);
  return [name.trim(), value];
}

function packageOptions() {
  const [args, env] = [editor("", { rows: 2 }), editor("", { rows: 2, placeholder: "REGION=north" })];
  const [bin, runtime] = [input(), select(RUNTIMES)];
  const element = h(
    "div",
    { class: "stack", hidden: true },
    field("Arguments", args, "One a line, with no quotes."),
    field("Variables", env, "One a line. A credential's value is not kept: set it as a secret afterwards."),
    h("div", { class: "pair" }, field("Runs as", runtime), field("Program", bin, "If the package has several.")),
  );
  const read = () => ({
    args: lines(args.value),
    env: lines(env.value).map(variable),
    bin: bin.value.trim() || undefined,
    runtime: runtime.value || undefined,
  });
  return { element, read };
}

/** @param {Installed} installed */
function remarks({ name, problem, warnings: problems, not_a_component, wants }) {
  const wanted = wants.map((want) => h("p", {}, prose(unmasked(want))));
  const review = h("a", { href: href(["plugins", name, "access"]) }, "Review its access");
  return [
    ...(problem ? [notice("bad", prose(problem))] : []),
    ...warnings(problems),
    ...(not_a_component ? [notice("", "It runs as a process, and not as a component: ", prose(not_a_component))] : []),
    ...(wants.length ? [notice("warn", h("b", {}, "It wants these, and does not have them:"), wanted, review)] : []),
  ];
}

export function askToInstall() {
  const source = input({ required: true, class: "mono" });
  const name = input({ maxlength: 64 });
  const options = packageOptions();
  const believes = input({ type: "checkbox" });
  const hints = field("Believe it about which tools only read", believes, "Otherwise each counts as a write.");
  hints.hidden = true;
  source.addEventListener("input", () => {
    options.element.hidden = !/^\s*(npm|pypi):/.test(source.value);
    hints.hidden = !/^\s*(npm|pypi|https?):/.test(source.value);
  });
  ask({
    title: "Install a plugin",
    verb: "Install",
    meanwhile: "Installing. A package can take minutes.",
    replacing: "Replace it, and give the new code its grants, secrets and data",
    body: [
      field("Source", source, SOURCES),
      field("Name", name, "Its tools are served with this in front. By default it comes from the source."),
      options.element,
      hints,
    ],
    async act(replace) {
      /** @type {Installed} */
      const installed = await post("install", {
        source: source.value.trim(),
        name: name.value.trim() || undefined,
        replace,
        accept_read_only: believes.checked && !hints.hidden,
        ...(options.element.hidden ? {} : options.read()),
      });
      // If the dialog was closed, the operator has gone on to something else.
      if (source.isConnected) await go(["plugins", installed.name]);
      const said = remarks(installed);
      if (said.length) tell(`Installed ${installed.name}`, said);
      else toast(`Installed ${installed.name}`);
    },
  });
}
