// Find entities with an exported pipeline's ONNX file, from what its pipeline.json says alone.
//
// Usage: node entities_in_node.cjs FOLDER TOKENS.json, after: npm install onnxruntime-web
// TOKENS.json has a list of tokens for each document. A token has spaCy's attributes as decimal
// strings, since JSON's numbers can't hold 64 bits: {"NORM": "7425985699627899538", ...}.

const fs = require("node:fs");
const path = require("node:path");
const ort = require("onnxruntime-web");

const BEGIN = 3n;
const INSIDE = 1n;

function tensorFor(input, documents) {
  const tokens = documents.flat();
  const readers = {
    lengths: () => documents.map((document) => document.length),
    features: () => tokens.flatMap((token) => input.attributes.map((name) => token[name])),
    is_space: () => tokens.map((token) => token.IS_SPACE),
    ent_iob: () => tokens.map(() => 0),
    sent_start: () => tokens.map(() => 0),
  };
  const sizes = { tokens: tokens.length, documents: documents.length };
  const values = BigInt64Array.from(readers[input.source](), (value) => BigInt(value));
  return new ort.Tensor(input.dtype, values, input.shape.map((size) => sizes[size] ?? size));
}

async function main(folder, tokensFile) {
  const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
  const ner = readJson(path.join(folder, "pipeline.json")).components.find((c) => c.kind === "ner");
  const documents = readJson(tokensFile);
  const session = await ort.InferenceSession.create(fs.readFileSync(path.join(folder, ner.file)));
  const inputs = ner.inputs.map((input) => [input.name, tensorFor(input, documents)]);
  const { iob, label } = await session.run(Object.fromEntries(inputs));

  let row = 0;
  const found = documents.map((document) => {
    const entities = [];
    for (let i = 0; i < document.length; i++, row++) {
      if (iob.data[row] === BEGIN) entities.push([i, i + 1, ner.labels[label.data[row]]]);
      if (iob.data[row] === INSIDE) entities.at(-1)[1] = i + 1;
    }
    return entities;
  });
  console.log(JSON.stringify(found));
}

main(...process.argv.slice(2));
