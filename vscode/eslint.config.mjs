import js from "@eslint/js";
import typescript from "typescript-eslint";

export default typescript.config({ ignores: ["dist"] }, js.configs.recommended, {
  files: ["src/**", "scripts/**"],
  extends: [typescript.configs.recommendedTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    eqeqeq: "error",
    // The type checker knows the globals.
    "no-undef": "off",
    // Transcript text must never be parsed as HTML.
    "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "insertAdjacentHTML" }],
  },
});
