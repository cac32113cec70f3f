import { ApiError, connection, openSession } from "./api.js";
import { fill } from "./dom.js";
import { signedOut } from "./pages/signed-out.js";
import { stopRouting } from "./router.js";
import { shell } from "./shell.js";
import { restoreTheme } from "./theme.js";
import { acceptDrops } from "./upload.js";
import { failure } from "./widgets.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const signedIn = new AbortController();

restoreTheme();
connection.addEventListener("signed-out", () => {
  signedIn.abort();
  stopRouting();
  fill(app, signedOut());
});

try {
  fill(app, shell(await openSession()));
  acceptDrops(signedIn.signal);
} catch (error) {
  if (!(error instanceof ApiError && error.status === 401)) fill(app, failure(error));
}
