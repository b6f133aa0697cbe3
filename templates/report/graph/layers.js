// A layered layout of one group's members, from top to bottom.
//
// Python keeps each group to a few dozen members, so this can be plain: rank, order, place, route.
// An edge that passes a rank takes a slot there, and edges from one source share their slots.

import { placeSlots } from "./slots.js";

const RANK_GAP = 24;
const WIDEST_RANK = 1080;

/**
 * Sets x and y (the top left) on the boxes and ports, and `points` on the edges.
 * An edge joins `from` and `to`, at `fromPort` and `toPort` where those are open groups.
 */
export function layOut(boxes, edges, entries, exits) {
  const slots = new Map([...entries, ...boxes, ...exits].map((box) => [box, makeSlot(box)]));
  const links = edges.map((edge) => ({ edge, from: slots.get(edge.from), to: slots.get(edge.to) }));
  const last =
    assignRanks(
      boxes.map((box) => slots.get(box)),
      links,
    ) + 1;
  for (const port of exits) slots.get(port).rank = last;
  const ranks = Array.from({ length: last + 1 }, () => []);
  for (const slot of slots.values()) ranks[slot.rank].push(slot);
  const lanes = addLanes(links, ranks);
  const width = placeSlots(ranks, lanes);
  const bands = stack(ranks);
  for (const [box, slot] of slots) {
    const { top, bottom } = bands[slot.rank];
    box.x = slot.x - box.width / 2;
    box.y = (top + bottom - box.height) / 2;
  }
  for (const link of links) link.edge.points = route(link, bands);
  return { width, height: bands[last].bottom };
}

function makeSlot(box, rank = 0) {
  const { width = 0, height = 0 } = box ?? {};
  return { box, width, height, rank, x: 0, above: [], below: [], sources: [], targets: [] };
}

/** Ranks the boxes from 1 and returns the last. Closed groups can form cycles, which flow order breaks. */
function assignRanks(slots, links) {
  for (const { from, to } of links) {
    if (from.width && to.width) {
      from.targets.push(to);
      to.sources.push(from);
    }
  }
  const waiting = new Map(slots.map((slot) => [slot, slot.sources.length]));
  const ready = slots.filter((slot) => !slot.sources.length);
  const order = [];
  const filled = [];
  const load = (slot) => Math.min(slot.width, WIDEST_RANK / 2);
  const fits = (slot, rank) => (filled[rank] ?? 0) + load(slot) <= WIDEST_RANK;
  function put(slot, rank) {
    if (slot.rank) filled[slot.rank] -= load(slot);
    filled[rank] = (filled[rank] ?? 0) + load(slot);
    slot.rank = rank;
  }
  while (waiting.size) {
    const slot = ready.shift() ?? waiting.keys().next().value;
    if (!waiting.delete(slot)) continue;
    order.push(slot);
    let rank = 1 + slot.sources.reduce((most, source) => Math.max(most, source.rank), 0);
    while (!fits(slot, rank)) rank++;
    put(slot, rank);
    for (const target of slot.targets.filter((each) => waiting.has(each))) {
      waiting.set(target, waiting.get(target) - 1);
      if (!waiting.get(target)) ready.push(target);
    }
  }
  // A side branch should start just above where it is wanted, not at the top.
  for (const slot of order.reverse()) {
    const later = slot.targets.map((target) => target.rank).filter((rank) => rank > slot.rank);
    let rank = later.length ? Math.min(...later) - 1 : slot.rank;
    while (rank > slot.rank && !fits(slot, rank)) rank--;
    put(slot, rank);
  }
  // That may have emptied some ranks.
  const used = [...new Set(slots.map((slot) => slot.rank))].sort((a, b) => a - b);
  const numbers = new Map(used.map((rank, place) => [rank, place + 1]));
  for (const slot of slots) slot.rank = numbers.get(slot.rank);
  return used.length;
}

const offset = (box, port) => (port ? port.x - box.width / 2 : 0);

function join(upper, lower, upperOffset = 0, lowerOffset = 0) {
  // Straight runs of boxes matter most, then straight lanes.
  const solid = [upper, lower].filter((slot) => slot.box).length;
  const weight = [4, 1, upper.width && lower.width ? 8 : 2][solid] * (upper.box?.minor ? 0.2 : 1);
  upper.below.push({ slot: lower, shift: lowerOffset - upperOffset, weight });
  lower.above.push({ slot: upper, shift: upperOffset - lowerOffset, weight });
}

/** Gives each link the slots that it passes through, and returns the lanes that they form. */
function addLanes(links, ranks) {
  const shared = new Map();
  const lanes = [];
  for (const link of links) {
    const { edge, from, to } = link;
    const [out, into] = [offset(edge.from, edge.fromPort), offset(edge.to, edge.toPort)];
    link.rises = to.rank <= from.rank;
    const key = `${edge.source.number} ${link.rises}`;
    if (!shared.has(key)) lanes.push(shared.set(key, []).get(key));
    const lane = shared.get(key);
    const length = link.rises ? from.rank - to.rank + 1 : to.rank - from.rank - 1;
    while (lane.length < length) {
      const slot = makeSlot(null, from.rank + (link.rises ? -lane.length : lane.length + 1));
      if (!link.rises) join(lane.at(-1) ?? from, slot, lane.length ? 0 : out);
      else if (lane.length) join(slot, lane.at(-1));
      else slot.beside = from;
      ranks[slot.rank].push(slot);
      lane.push(slot);
    }
    link.through = lane.slice(0, length);
    if (link.rises) lane[length - 1].beside ??= to;
    else join(link.through.at(-1) ?? from, to, length ? 0 : out, into);
  }
  return lanes.filter((lane) => lane.length);
}

/** Each rank's top and bottom. Edges that run far sideways get more height to do it in. */
function stack(ranks) {
  let y = 0;
  return ranks.map((slots, number) => {
    let [height, reach] = [0, 0];
    for (const slot of slots) {
      height = Math.max(height, slot.height);
      for (const link of slot.above)
        reach = Math.max(reach, Math.abs(link.slot.x + link.shift - slot.x));
    }
    const outer = number === 1 || number === ranks.length - 1;
    if (number) y += (outer ? RANK_GAP / 2 + 2 : RANK_GAP) + Math.min(reach / 14, 50);
    const top = Math.round(y);
    y = top + height;
    return { top, bottom: y };
  });
}

/** Points as [x, y, direction]. Edges bend only between ranks, so they never cross a box. */
function route({ edge, from, to, through, rises }, bands) {
  const startX = from.x + offset(edge.from, edge.fromPort);
  const points = [
    [startX, edge.from.y + edge.from.height, 1],
    [startX, bands[from.rank].bottom, 1],
  ];
  for (const slot of through) {
    const { top, bottom } = bands[slot.rank];
    if (rises) points.push([slot.x, bottom, -1], [slot.x, top, -1]);
    else points.push([slot.x, top, 1], [slot.x, bottom, 1]);
  }
  // Edges into a box fan out a little, so that each has an arrow of its own.
  const spread = (to.width / 2.5) * Math.tanh((points.at(-1)[0] - to.x) / (2 * to.width + 1));
  const endX = to.x + (edge.toPort ? offset(edge.to, edge.toPort) : spread);
  points.push([endX, bands[to.rank].top, 1], [endX, edge.to.y, 1]);
  return points;
}
