import { readdirSync, readFileSync } from "node:fs";
import js from "@eslint/js";
import globals from "globals";

const FOLDER = "src/report/html";
const scripts = readdirSync(FOLDER).filter((name) => name.endsWith(".js")).map((name) => `${FOLDER}/${name}`);

// A page joins its scripts into one, so each sees what the others declare.
function declaredIn(file) {
  const declarations = [...readFileSync(file, "utf8").matchAll(/^(?:const|function) (\w+|\[.*?\])/gm)];
  return declarations.flatMap(([, names]) => names.match(/\w+/g)).map((name) => [name, "readonly"]);
}

export default [
  { ignores: ["target", "tmp", "pkg"] },
  js.configs.recommended,
  ...scripts.map((file) => ({
    files: [file],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, ...Object.fromEntries(scripts.filter((other) => other !== file).flatMap(declaredIn)) },
    },
    rules: { eqeqeq: "error", "no-unused-vars": ["error", { vars: "local" }], "no-restricted-properties": ["error", { property: "innerHTML" }] },
  })),
];
