// A layered (Sugiyama) layout of one group's members, from top to bottom.
//
// Python keeps each group to a few dozen members, so this can be plain: rank, order, place, route.
// An edge that passes a rank gets a dummy vertex there, shared by edges from one source.

import { assignX } from "./x-coordinates.js";

const RANK_GAP = 24;
const WIDEST_RANK = 1080;

/**
 * Sets x and y (the top left) on the boxes and ports, and `points` on the edges.
 * An edge joins `from` and `to`, at `fromPort` and `toPort` where those are open groups.
 */
export function layOut(boxes, edges, entries, exits) {
  const vertices = new Map([...entries, ...boxes, ...exits].map((box) => [box, makeVertex(box)]));
  const links = edges.map((edge) => ({
    edge,
    from: vertices.get(edge.from),
    to: vertices.get(edge.to),
  }));
  const last =
    assignRanks(
      boxes.map((box) => vertices.get(box)),
      links,
    ) + 1;
  for (const port of exits) vertices.get(port).rank = last;
  const ranks = Array.from({ length: last + 1 }, () => []);
  for (const vertex of vertices.values()) ranks[vertex.rank].push(vertex);
  const lanes = addLanes(links, ranks);
  const width = assignX(ranks, lanes);
  const bands = stack(ranks);
  for (const [box, vertex] of vertices) {
    const { top, bottom } = bands[vertex.rank];
    box.x = vertex.x - box.width / 2;
    box.y = (top + bottom - box.height) / 2;
  }
  for (const link of links) link.edge.points = route(link, bands);
  return { width, height: bands[last].bottom };
}

function makeVertex(box, rank = 0) {
  const { width = 0, height = 0 } = box ?? {};
  return { box, width, height, rank, x: 0, above: [], below: [], sources: [], targets: [] };
}

/** Ranks the boxes from 1 and returns the last. Closed groups can form cycles, which flow order breaks. */
function assignRanks(vertices, links) {
  for (const { from, to } of links) {
    if (from.width && to.width) {
      from.targets.push(to);
      to.sources.push(from);
    }
  }
  const waiting = new Map(vertices.map((vertex) => [vertex, vertex.sources.length]));
  const ready = vertices.filter((vertex) => !vertex.sources.length);
  const order = [];
  const filled = [];
  const load = (vertex) => Math.min(vertex.width, WIDEST_RANK / 2);
  const fits = (vertex, rank) => (filled[rank] ?? 0) + load(vertex) <= WIDEST_RANK;
  function put(vertex, rank) {
    if (vertex.rank) filled[vertex.rank] -= load(vertex);
    filled[rank] = (filled[rank] ?? 0) + load(vertex);
    vertex.rank = rank;
  }
  while (waiting.size) {
    const vertex = ready.shift() ?? waiting.keys().next().value;
    if (!waiting.delete(vertex)) continue;
    order.push(vertex);
    let rank = 1 + vertex.sources.reduce((most, source) => Math.max(most, source.rank), 0);
    while (!fits(vertex, rank)) rank++;
    put(vertex, rank);
    for (const target of vertex.targets.filter((each) => waiting.has(each))) {
      waiting.set(target, waiting.get(target) - 1);
      if (!waiting.get(target)) ready.push(target);
    }
  }
  // A side branch should start just above where it is wanted, not at the top.
  for (const vertex of order.reverse()) {
    const later = vertex.targets.map((target) => target.rank).filter((rank) => rank > vertex.rank);
    let rank = later.length ? Math.min(...later) - 1 : vertex.rank;
    while (rank > vertex.rank && !fits(vertex, rank)) rank--;
    put(vertex, rank);
  }
  // That may have emptied some ranks.
  const used = [...new Set(vertices.map((vertex) => vertex.rank))].sort((a, b) => a - b);
  const numbers = new Map(used.map((rank, place) => [rank, place + 1]));
  for (const vertex of vertices) vertex.rank = numbers.get(vertex.rank);
  return used.length;
}

const offset = (box, port) => (port ? port.x - box.width / 2 : 0);

function join(upper, lower, upperOffset = 0, lowerOffset = 0) {
  // Straight runs of boxes matter most, then straight lanes.
  const solid = [upper, lower].filter((vertex) => vertex.box).length;
  const weight = [4, 1, upper.width && lower.width ? 8 : 2][solid] * (upper.box?.minor ? 0.2 : 1);
  upper.below.push({ vertex: lower, shift: lowerOffset - upperOffset, weight });
  lower.above.push({ vertex: upper, shift: upperOffset - lowerOffset, weight });
}

/** Gives each link the vertices that it passes through, and returns the lanes that they form. */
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
      const vertex = makeVertex(null, from.rank + (link.rises ? -lane.length : lane.length + 1));
      if (!link.rises) join(lane.at(-1) ?? from, vertex, lane.length ? 0 : out);
      else if (lane.length) join(vertex, lane.at(-1));
      else vertex.beside = from;
      ranks[vertex.rank].push(vertex);
      lane.push(vertex);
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
  return ranks.map((vertices, number) => {
    let [height, reach] = [0, 0];
    for (const vertex of vertices) {
      height = Math.max(height, vertex.height);
      for (const link of vertex.above)
        reach = Math.max(reach, Math.abs(link.vertex.x + link.shift - vertex.x));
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
  for (const vertex of through) {
    const { top, bottom } = bands[vertex.rank];
    if (rises) points.push([vertex.x, bottom, -1], [vertex.x, top, -1]);
    else points.push([vertex.x, top, 1], [vertex.x, bottom, 1]);
  }
  // Edges into a box fan out a little, so that each has an arrow of its own.
  const spread = (to.width / 2.5) * Math.tanh((points.at(-1)[0] - to.x) / (2 * to.width + 1));
  const endX = to.x + (edge.toPort ? offset(edge.to, edge.toPort) : spread);
  points.push([endX, bands[to.rank].top, 1], [endX, edge.to.y, 1]);
  return points;
}
