import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", ".venv/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["host/toolyard/assets/dashboard/**"], languageOptions: { globals: globals.browser } },
];
