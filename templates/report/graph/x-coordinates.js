// Orders the vertices of each rank to spare crossings, then places them to keep edges straight.

const SWEEPS = 4;
const BOX_GAP = 20;
const LANE_GAP = 8;

/** Sets each vertex's x (its centre), from 0 up, and returns the width. */
export function assignX(ranks, lanes) {
  for (const vertices of ranks) pack(vertices);
  sweep(ranks, (vertices, side) => {
    reorder(vertices, side);
    pack(vertices);
  });
  sweep(ranks, align);
  straighten(ranks, lanes);
  const all = ranks.flat();
  const left = all.reduce(
    (least, vertex) => Math.min(least, vertex.x - vertex.width / 2),
    Infinity,
  );
  for (const vertex of all) vertex.x = Math.round(vertex.x - left);
  return all.reduce((most, vertex) => Math.max(most, vertex.x + vertex.width / 2), 0);
}

function sweep(ranks, visit) {
  for (let pass = 0; pass <= SWEEPS; pass++) {
    const down = pass % 2 === 0;
    for (const vertices of down ? ranks : ranks.toReversed())
      visit(vertices, down ? "above" : "below");
  }
}

function distance(left, right) {
  const gap = left.width && right.width ? BOX_GAP : left.width || right.width ? 14 : LANE_GAP;
  return (left.width + right.width) / 2 + gap;
}

function pack(vertices) {
  vertices.forEach(
    (vertex, n) => (vertex.x = n ? vertices[n - 1].x + distance(vertices[n - 1], vertex) : 0),
  );
  const middle = vertices.at(-1)?.x / 2;
  for (const vertex of vertices) vertex.x -= middle;
}

function reorder(vertices, side) {
  for (const vertex of vertices) {
    const links = vertex[side];
    const total = links.reduce((sum, link) => sum + link.vertex.x + link.shift, 0);
    vertex.idealX = links.length ? total / links.length : vertex.x;
  }
  for (const vertex of vertices)
    if (vertex.beside && !vertex[side].length) vertex.idealX = vertex.beside.idealX + 1;
  vertices.sort((a, b) => a.idealX - b.idealX);
}

/** The median of where the weightiest links would be straight. */
function idealX(vertex, side) {
  const links = vertex[side].length ? vertex[side] : vertex[side === "above" ? "below" : "above"];
  if (!links.length) return (vertex.beside ?? vertex).x;
  const weight = links.reduce((most, link) => Math.max(most, link.weight), 0);
  const pulls = links
    .filter((link) => link.weight === weight)
    .map((link) => link.vertex.x + link.shift);
  pulls.sort((a, b) => a - b);
  return (pulls[(pulls.length - 1) >> 1] + pulls[pulls.length >> 1]) / 2;
}

/** As near to their ideal x as the order allows: neighbours that collide move as one block. */
function align(vertices, side) {
  const blocks = [];
  let shift = 0;
  const shifts = vertices.map((vertex, n) => (shift += n ? distance(vertices[n - 1], vertex) : 0));
  vertices.forEach((vertex, n) => {
    const weight = !vertex.width ? 1 : vertex.box.minor || !vertex[side].length ? 30 : 3000;
    const block = { start: n, weight, x: idealX(vertex, side) - shifts[n] };
    while (blocks.length && blocks.at(-1).x > block.x) {
      const other = blocks.pop();
      block.x = (block.x * block.weight + other.x * other.weight) / (block.weight + other.weight);
      block.weight += other.weight;
      block.start = other.start;
    }
    blocks.push(block);
  });
  blocks.forEach((block, place) => {
    const end = blocks[place + 1]?.start ?? vertices.length;
    for (let n = block.start; n < end; n++) vertices[n].x = block.x + shifts[n];
  });
}

/** Moves each lane into as few straight runs as its neighbours leave room for. */
function straighten(ranks, lanes) {
  for (const vertices of ranks) vertices.forEach((vertex, place) => (vertex.place = place));
  const room = (vertex) => {
    const [left, right] = [-1, 1].map((step) => ranks[vertex.rank][vertex.place + step]);
    return [
      left ? left.x + distance(left, vertex) : -Infinity,
      right ? right.x - distance(vertex, right) : Infinity,
    ];
  };
  // Outer lanes go first, to make room for those inside them.
  const inset = ([vertex]) => Math.min(vertex.place, ranks[vertex.rank].length - 1 - vertex.place);
  lanes.sort((a, b) => inset(a) - inset(b));
  for (const lane of [...lanes, ...lanes]) {
    for (let start = 0, end = 0; start < lane.length; start = end) {
      let [low, high] = room(lane[end++]);
      for (; end < lane.length; end++) {
        const [nextLow, nextHigh] = room(lane[end]);
        if (nextLow > high || nextHigh < low) break;
        [low, high] = [Math.max(low, nextLow), Math.min(high, nextHigh)];
      }
      const x = Math.min(Math.max(lane[start].x, low), high);
      for (let n = start; n < end; n++) lane[n].x = x;
    }
  }
}
