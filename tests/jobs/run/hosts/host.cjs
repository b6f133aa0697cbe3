// node host.cjs ONNXRUNTIME_NODE MODEL
const ort = require(process.argv[2]);

(async () => {
  const session = await ort.InferenceSession.create(process.argv[3]);
  for (let at = 0; at < 20; at++) {
    const x = new ort.Tensor("float32", Float32Array.of(1, -2, 3, at), [1, 4]);
    console.log((await session.run({ x })).y.data.join(" "));
  }
  process.exitCode = 7;
})();
