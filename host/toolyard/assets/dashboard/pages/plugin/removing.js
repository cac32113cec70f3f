import { pluginPath, post } from "../../api.js";
import { ask, tell, toast } from "../../dialog.js";
import { h } from "../../dom.js";
import { settingDrafts } from "../../drafts.js";
import { field, input } from "../../forms.js";
import { go } from "../../router.js";
import { listing } from "../../widgets.js";

/** @param {PluginInfo} plugin */
export function askToRemove({ name }) {
  const purge = input({ type: "checkbox" });
  ask({
    title: `Remove ${name}?`,
    verb: "Remove",
    look: "danger",
    body: [
      h("p", {}, "Its code, settings and grants go. Folders that it was granted are not touched."),
      field("Delete its data too", purge, "Its own database, private homes and stored secrets. This cannot be undone."),
    ],
    async act() {
      /** @type {{kept: string[]}} */
      const { kept } = await post(pluginPath(name, "remove"), { purge: purge.checked });
      settingDrafts(name).clear();
      await go(["plugins"]);
      if (!kept.length) return toast(`Removed ${name}`);
      const words = "These stay, and a later plugin of that name would get them:";
      tell(`Removed ${name}`, h("p", {}, words), listing(kept.join("\n"), "What stays"));
    },
  });
}
