import { connection, hasStatus, openSession } from "./api.js";
import { fill } from "./dom.js";
import { signedOut } from "./pages/signed-out.js";
import { stopRouting } from "./router.js";
import { shell } from "./shell.js";
import { restoreTheme } from "./theme.js";
import { acceptDrops } from "./upload.js";
import { failure } from "./widgets.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {AbortController | undefined} */
let signedIn;

async function start() {
  try {
    const session = await openSession();
    if (signedIn) return;
    signedIn = new AbortController();
    fill(app, shell(session, signedIn.signal));
    acceptDrops(signedIn.signal);
  } catch (error) {
    if (!hasStatus(error, 401)) fill(app, failure(error));
  }
}

restoreTheme();
connection.addEventListener("signed-out", () => {
  signedIn?.abort();
  signedIn = undefined;
  stopRouting();
  if (!app.querySelector(".gate")) fill(app, signedOut());
});
// A new link opens in a new tab. This one then carries on, with whatever was typed in it.
addEventListener("focus", () => signedIn || start());
await start();
