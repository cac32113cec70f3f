// A newer version of an installed plugin, and the tools that a running server has changed.

import { hasStatus, pluginPath, post } from "../../api.js";
import { closeButton, openInSteps, toast } from "../../dialog.js";
import { toolChanges } from "../../difference.js";
import { h } from "../../dom.js";
import { unmasked } from "../../format.js";
import { form } from "../../forms.js";
import { changed, redraw } from "../../router.js";
import { button, card, facts, failure, notice } from "../../widgets.js";

/** @param {Update} update */
function offer({ state, version, to, wants_more, is_older, tools }) {
  const wants = wants_more.map((want) => h("p", { class: "mono" }, unmasked(want)));
  const isForItsTools = state === "held" && !wants.length && !is_older;
  return [
    facts({ Version: version && unmasked(version), Digest: h("span", { class: "mono" }, to) }),
    wants.length > 0 && notice("warn", h("b", {}, "It wants more than before. Taking it grants nothing."), wants),
    is_older && notice("warn", "Its tag has gone back to a version that is older than yours."),
    isForItsTools && notice("warn", "It adds or changes tools, so it is held until you accept."),
    toolChanges(tools ?? {}),
  ];
}

/** @param {PluginInfo} plugin */
export function checkForUpdate({ name }) {
  /** @type {(mode: string, to?: string | null) => Promise<Update>} */
  const request = (mode, to) => post(pluginPath(name, "update"), { mode, to });
  openInSteps(`Update ${name}`, "Asking its source. A package can take minutes.", "wide", async ({ show, close }) => {
    /** @param {Update} update */
    async function report(update) {
      const { state, to, problem } = update;
      const [verb, mode] = state === "held" ? ["Accept", "accept"] : ["Update", "apply"];
      const submit = () => request(mode, to).then(report);
      if (state === "updated") await changed(`Updated ${name}`).then(close);
      else if (state === "current") show(notice("good", `${name} is current.`), closeButton(close));
      else if (state === "failed") show(failure(`${name} stays as it was: ${problem}`), closeButton(close));
      else show(form(offer(update), { verb, beside: button("Cancel", close), submit }));
    }
    await report(await request("check"));
  });
}

/** @param {PluginDetail} plugin */
export function heldCard({ name, held }) {
  if (!held) return null;
  const { revision } = held;
  async function submit() {
    try {
      await post(pluginPath(name, "accept"), { revision });
      await changed("Accepted");
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      toast("Nothing was accepted, since its tools have changed again");
      await redraw();
    }
  }
  const why = "These differ from the tools that you accepted. New and changed ones are not served until you accept.";
  const body = [h("p", {}, why), toolChanges(held)];
  return card("Held tools", null, h("div", { class: "padded" }, form(body, { verb: "Accept", submit })));
}
