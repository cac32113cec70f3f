// Adding a plugin from a file that was dropped or chosen.

import { pluginPath, post } from "./api.js";
import { ask, toast } from "./dialog.js";
import { h } from "./dom.js";
import { field, input } from "./forms.js";
import { go } from "./router.js";

/** @param {string} name @param {File} file @param {boolean} replaces */
async function upload(name, file, replaces) {
  await post(pluginPath(name, "upload") + (replaces ? "?replace=1" : ""), file);
  toast(`${replaces ? "Replaced" : "Added"} ${name}`);
  await go(["plugins", name]);
}

/** @param {File} file */
function askToAdd(file) {
  const value = file.name.replace(/\.wasm$/i, "").replace(/[^\w-]+/g, "-");
  const name = input({ value, required: true, maxlength: 64 });
  ask({
    title: "Add a plugin",
    verb: "Add",
    body: [
      h("p", {}, h("code", {}, file.name), " will run in a sandbox, and reach only what its name has been granted."),
      field("Name", name, "Its tools are served with this in front. Letters, digits, - and _."),
    ],
    replacing: "Replace it, and give the new code its grants, secrets and data",
    act: (replace) => upload(name.value, file, replace),
  });
}

export function chooseFile() {
  const picker = h("input", { type: "file", accept: ".wasm" });
  picker.addEventListener("change", () => picker.files?.[0] && askToAdd(picker.files[0]));
  picker.click();
}

/** Takes a file that is dropped anywhere on the page. @param {AbortSignal} signal */
export function acceptDrops(signal) {
  /** @param {DragEvent} event */
  function handle(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type !== "drop") return;
    const { files } = event.dataTransfer;
    if (files.length === 1) askToAdd(files[0]);
    else toast("Drop one file at a time");
  }
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"]))
    addEventListener(type, handle, { signal });
}
