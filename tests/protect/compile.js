// Compiles TypeScript projects as `tsc -p` does, in one process, and prints each one's errors as JSON.
// Usage: node compile.js FOLDER... Each output is written beside its source.
import fs from "node:fs";
import path from "node:path";
import ts from "typescript";

// Much quicker to check than Node's own declarations.
const GLOBALS = path.join(import.meta.dirname, "globals.d.ts");
const shared = new Map();

function makeHost(options) {
  const host = ts.createCompilerHost(options);
  const read = host.getSourceFile;
  host.getSourceFile = (name, ...rest) => {
    if (!name.includes("/typescript/lib/lib.")) return read(name, ...rest);
    if (!shared.has(name)) shared.set(name, read(name, ...rest));
    return shared.get(name);
  };
  return host;
}

// tsc leaves specifiers as they are, so its users need a bundler or tsc-alias for `paths` and for missing extensions.
function link(code, file, program) {
  const options = program.getCompilerOptions();
  for (const { fileName: specifier } of ts.preProcessFile(file.text, true, true).importedFiles) {
    const found = ts.resolveModuleName(specifier, file.fileName, options, ts.sys).resolvedModule;
    if (!found || found.isExternalLibraryImport || found.extension.startsWith(".d.") || specifier[0] === "#") continue;
    const target = path.relative(path.dirname(file.fileName), found.resolvedFileName).replace(/\.([cm]?)tsx?$/, ".$1js");
    for (const quote of `"'`) {
      for (const before of ["from ", "import ", "import(", "require("]) {
        code = code.replaceAll(before + quote + specifier + quote, `${before}"./${target}"`);
      }
    }
  }
  return code;
}

function compile(folder) {
  const errors = [];
  const reader = { ...ts.sys, onUnRecoverableConfigFileDiagnostic: (error) => errors.push(error) };
  const config = ts.getParsedCommandLineOfConfigFile(path.join(folder, "tsconfig.json"), { skipLibCheck: true }, reader);
  const options = { lib: ["lib.es2022.d.ts"], ...config.options, types: [], noEmit: false, declaration: false };
  for (const name of ["outDir", "outFile", "declarationDir", "declarationMap", "incremental", "composite"]) delete options[name];
  const program = ts.createProgram([...config.fileNames, GLOBALS], options, makeHost(options));
  errors.push(...config.errors, ...program.getSyntacticDiagnostics(), ...program.getSemanticDiagnostics());
  program.emit(undefined, (name, code, _mark, _onError, [file]) => fs.writeFileSync(name, link(code, file, program)));
  return errors.map(({ file, messageText }) => `${file?.fileName}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`);
}

console.log(JSON.stringify(Object.fromEntries(process.argv.slice(2).map((folder) => [folder, compile(folder)]))));
