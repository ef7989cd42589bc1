// Prints fields.json, the names of the fields of Stripe's objects at any depth, from the types in
// Stripe's npm package: node remake_fields.cjs node_modules/stripe >fields.json
const fs = require("node:fs");
const path = require("node:path");

const top = path.join(__dirname, "../../..");
const ts = require(require.resolve("typescript", { paths: [path.join(top, "web"), process.cwd()] }));
const folder = path.resolve(process.argv[2], "esm");
const catalog = JSON.parse(fs.readFileSync(`${top}/daemon/connectors/stripe/catalog.json`, "utf8"));
const version = fs.readFileSync(`${folder}/apiVersion.js`, "utf8").match(/ApiVersion = '(.*)'/)[1];

if (version !== catalog.api_version) throw new Error(`the package is for ${version}, not ${catalog.api_version}`);

const files = fs
  .readdirSync(`${folder}/resources`, { recursive: true })
  .filter((name) => name.endsWith(".d.ts"))
  .sort()
  .map((name) => `${folder}/resources/${name}`);
const program = ts.createProgram(files, { strict: true, module: ts.ModuleKind.NodeNext });
const checker = program.getTypeChecker();
const typeOf = (type, name) => type.getProperty(name) && checker.getTypeOfSymbol(type.getProperty(name));

/** The `object` of a whole object, which lists and the stubs of deleted objects are not. */
function kindOf(type) {
  const kind = typeOf(type, "object")?.value;
  return kind === "list" || typeOf(type, "deleted")?.intrinsicName === "true" ? undefined : kind;
}

const kinds = new Map(); // by kind: its type
for (const file of files)
  for (const node of program.getSourceFile(file).statements.filter(ts.isInterfaceDeclaration)) {
    const type = checker.getTypeAtLocation(node);
    if (kindOf(type) && !kinds.has(kindOf(type))) kinds.set(kindOf(type), type);
  }

const shapes = new Map(); // by name: its fields, as written
const names = new Map(); // by a shape's fields: its name, so that equal shapes are written once

/** The names of the shapes that a value of this type may have. A scalar has none. */
function shapesOf(type, place) {
  if (type.isUnion()) return [...new Set(type.types.flatMap((each) => shapesOf(each, place)))];
  if (type.flags & (ts.TypeFlags.Any | ts.TypeFlags.Unknown)) return ["*"];
  if (!(type.flags & ts.TypeFlags.Object)) return [];
  if (checker.isArrayType(type)) return shapesOf(checker.getTypeArguments(type)[0], place);
  if (kinds.has(kindOf(type))) return [describeKind(kindOf(type))];
  if (typeOf(type, "deleted")?.intrinsicName === "true") return [];

  const fields = fieldsOf(type, place);
  if (!fields || fields === "*") return ["*"];
  if (!names.has(fields)) {
    let name = place;
    for (let i = 2; shapes.has(name) || kinds.has(name); i++) name = place + i;
    names.set(fields, name);
    shapes.set(name, fields);
  }
  return [names.get(fields)];
}

function fieldsOf(type, place) {
  const fields = type.getProperties().map((field) => [field.name, checker.getTypeOfSymbol(field)]);
  if (type.getStringIndexType()) fields.push(["*", type.getStringIndexType()]);
  return fields
    .filter(([name]) => name !== "deleted")
    .map(([name, inner]) => [name, shapesOf(inner, name === "*" ? place : name).join("|")])
    .map(([name, inner]) => (inner ? `${name}=${inner}` : name))
    .join(" ");
}

function describeKind(kind) {
  if (!shapes.has(kind)) shapes.set(kind, "").set(kind, fieldsOf(kinds.get(kind), kind));
  return kind;
}

for (const { object } of catalog.streams)
  if (kinds.has(object)) describeKind(object);
  else console.error(`not in the package: ${object}`);

const lines = [...shapes].sort().map(([name, fields]) => `"${name}": "${fields}"`);
console.log(`{\n${lines.join(",\n")}\n}`);
