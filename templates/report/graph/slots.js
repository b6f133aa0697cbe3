// Orders the slots of each rank to spare crossings, then places them to keep edges straight.

const SWEEPS = 4;
const BOX_GAP = 20;
const LANE_GAP = 8;

/** Sets each slot's x (its centre), from 0 up, and returns the width. */
export function placeSlots(ranks, lanes) {
  for (const slots of ranks) pack(slots);
  sweep(ranks, (slots, side) => {
    reorder(slots, side);
    pack(slots);
  });
  sweep(ranks, align);
  straighten(ranks, lanes);
  const all = ranks.flat();
  const left = all.reduce((least, slot) => Math.min(least, slot.x - slot.width / 2), Infinity);
  for (const slot of all) slot.x = Math.round(slot.x - left);
  return all.reduce((most, slot) => Math.max(most, slot.x + slot.width / 2), 0);
}

function sweep(ranks, visit) {
  for (let pass = 0; pass <= SWEEPS; pass++) {
    const down = pass % 2 === 0;
    for (const slots of down ? ranks : ranks.toReversed()) visit(slots, down ? "above" : "below");
  }
}

function distance(left, right) {
  const gap = left.width && right.width ? BOX_GAP : left.width || right.width ? 14 : LANE_GAP;
  return (left.width + right.width) / 2 + gap;
}

function pack(slots) {
  slots.forEach((slot, n) => (slot.x = n ? slots[n - 1].x + distance(slots[n - 1], slot) : 0));
  const middle = slots.at(-1)?.x / 2;
  for (const slot of slots) slot.x -= middle;
}

function reorder(slots, side) {
  for (const slot of slots) {
    const links = slot[side];
    const total = links.reduce((sum, link) => sum + link.slot.x + link.shift, 0);
    slot.wish = links.length ? total / links.length : slot.x;
  }
  for (const slot of slots) if (slot.beside && !slot[side].length) slot.wish = slot.beside.wish + 1;
  slots.sort((a, b) => a.wish - b.wish);
}

/** The median of where the weightiest links would be straight. */
function wish(slot, side) {
  const links = slot[side].length ? slot[side] : slot[side === "above" ? "below" : "above"];
  if (!links.length) return (slot.beside ?? slot).x;
  const weight = links.reduce((most, link) => Math.max(most, link.weight), 0);
  const pulls = links
    .filter((link) => link.weight === weight)
    .map((link) => link.slot.x + link.shift);
  pulls.sort((a, b) => a - b);
  return (pulls[(pulls.length - 1) >> 1] + pulls[pulls.length >> 1]) / 2;
}

/** As near to their wishes as the order allows: neighbours that collide move as one block. */
function align(slots, side) {
  const blocks = [];
  let shift = 0;
  const shifts = slots.map((slot, n) => (shift += n ? distance(slots[n - 1], slot) : 0));
  slots.forEach((slot, n) => {
    const weight = !slot.width ? 1 : slot.box.minor || !slot[side].length ? 30 : 3000;
    const block = { start: n, weight, x: wish(slot, side) - shifts[n] };
    while (blocks.length && blocks.at(-1).x > block.x) {
      const other = blocks.pop();
      block.x = (block.x * block.weight + other.x * other.weight) / (block.weight + other.weight);
      block.weight += other.weight;
      block.start = other.start;
    }
    blocks.push(block);
  });
  blocks.forEach((block, place) => {
    const end = blocks[place + 1]?.start ?? slots.length;
    for (let n = block.start; n < end; n++) slots[n].x = block.x + shifts[n];
  });
}

/** Moves each lane into as few straight runs as its neighbours leave room for. */
function straighten(ranks, lanes) {
  for (const slots of ranks) slots.forEach((slot, place) => (slot.place = place));
  const room = (slot) => {
    const [left, right] = [-1, 1].map((step) => ranks[slot.rank][slot.place + step]);
    return [
      left ? left.x + distance(left, slot) : -Infinity,
      right ? right.x - distance(slot, right) : Infinity,
    ];
  };
  // Outer lanes go first, to make room for those inside them.
  const inset = ([slot]) => Math.min(slot.place, ranks[slot.rank].length - 1 - slot.place);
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
