// The part of Node, and of reflect-metadata, that the cases in typescript/ use.
declare var console: { log(...values: unknown[]): void };
declare var require: any, module: any, exports: any, __dirname: string, __filename: string;
declare namespace Reflect {
  function getMetadata(key: string, target: object, member?: string | symbol): any;
}
interface ImportMeta {
  url: string;
}
declare module "node:*";
