import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "dist/", "**/target/"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, ...globals.node } }, rules: { eqeqeq: ["error", "smart"], "prefer-const": "error" } },
];
