// Draws the maps. Each cell is a link. Text from the report is only ever set as text, never as markup.
"use strict";

const MOST_SMS = 1024;
const MOST_WARPS = 256;
const TILE_COLUMNS = 8;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const add = (parent, tag, fields) => parent.appendChild(Object.assign(document.createElement(tag), fields));

function* numbers(ranges) {
    for (const range of ranges.split(",").filter(Boolean)) {
        const [first, last = first] = range.split("-").map(Number);
        for (let number = first; number <= Math.min(last, MOST_SMS); number++) yield number;
    }
}

function* labels(runs) {
    for (const run of runs.split("\n")) {
        const [prefix, first, count, suffix] = run.split("\t");
        if (!count) yield prefix;
        for (let step = 0; step < count; step++) {
            yield prefix + String(Number(first) + step).padStart(first.length, "0") + suffix;
        }
    }
}

// A rank's address is its label. One that is taken, or that reads as a group's, gets a number.
function readRanks({ marks, names }) {
    const known = names === undefined ? [] : [...labels(names)];
    const uses = new Map();
    return [...marks].map((mark, index) => {
        const label = known[index] ?? `cell-${index}`;
        const use = (uses.get(label) ?? Number(/^(group-\d+)?$/.test(label))) + 1;
        uses.set(label, use);
        const address = encodeURIComponent(label) + (use > 1 ? `@${use}` : "");
        return { label, address, group: parseInt(mark, 36), isMissing: mark === "." };
    });
}

// A map is one stop for Tab, and the arrow keys move within it.
function moveStop(cell) {
    for (const other of all("[tabindex='0']", cell.closest(".map"))) other.tabIndex = -1;
    cell.tabIndex = 0;
}

// `below(cell, rows)` gives the cell that is so many rows away.
function navigate(map, cells, below) {
    const readout = map.closest(".map").querySelector("output");
    map.onmouseover = ({ target }) => (readout.textContent = target.title || readout.textContent);
    map.addEventListener("focusin", ({ target }) => {
        readout.textContent = target.title;
        moveStop(target);
    });
    map.onkeydown = (event) => {
        const at = cells.indexOf(event.target);
        const moves = {
            ArrowLeft: cells[at - 1],
            ArrowRight: cells[at + 1],
            ArrowUp: below(event.target, -1),
            ArrowDown: below(event.target, 1),
            Home: cells[0],
            End: cells.at(-1),
        };
        if (!(event.key in moves) || event.altKey || event.metaKey) return;
        event.preventDefault();
        moves[event.key]?.focus();
    };
    if (cells.length) moveStop(map.querySelector(".odd") ?? cells[0]);
}

function drawRanks(map, ranks) {
    const groups = all("nav a").map((link) => [link.firstChild.className, link.lastChild.textContent]);
    // A power of two, so that a node's ranks stay together and a stride shows as a stripe.
    const columns = 2 ** Math.ceil(Math.log2(4 * ranks.length) / 2);
    map.style.setProperty("--wide", Math.min(Math.max(columns, 32), 256));
    map.style.setProperty("--narrow", Math.min(Math.max(columns / 2, 16), 64));
    map.classList.toggle("dense", columns > 64);
    const cells = ranks.map((rank) => {
        const rest = rank.isMissing ? ["missing", "no snapshot"] : ["other", "in a group that is left out"];
        const [className, doing] = groups[rank.group] ?? rest;
        const title = `${rank.label}: ${doing}`;
        return (rank.cell = add(map, "a", { className, title, href: `#${rank.address}`, tabIndex: -1 }));
    });
    const width = () => getComputedStyle(map).gridTemplateColumns.split(" ").length;
    navigate(map, cells, (cell, rows) => cells[cells.indexOf(cell) + rows * width()]);
}

function drawWarps(map, sites) {
    const sharers = JSON.parse(map.dataset.sharers);
    const badges = sites.map((site) => site.querySelector(".badge"));
    const colours = badges.map((badge) => badge.classList[1]);
    const waits = sites.map((site) => site.querySelector(".wait").textContent);
    const patterns = new Map();
    for (const { ids, warps } of JSON.parse(map.dataset.sms)) {
        for (const id of numbers(ids)) patterns.set(id, warps.slice(0, MOST_WARPS));
    }
    // Rows of slots that no SM uses are left off.
    const used = Math.max(1, ...[...patterns.values()].map((warps) => warps.replace(/\.+$/, "").length));
    const slots = Math.ceil(used / TILE_COLUMNS) * TILE_COLUMNS;
    const busy = [...patterns].filter(([, warps]) => /[^.]/.test(warps)).sort(([a], [b]) => a - b);
    map.classList.toggle("dense", busy.length > 32);
    const drawn = new Set();
    for (const [sm, warps] of busy) {
        const tile = add(map, "div");
        add(tile, "small", { textContent: `SM ${sm}` });
        [...warps.slice(0, slots)].forEach((mark, slot) => {
            if (mark === ".") return add(tile, "i");
            const first = parseInt(mark, 36);
            const own = sites[first] ? [first, ...sharers[first]] : [];
            const doing = own.map((site) => `site ${site}, ${waits[site]}`).join("; ") || "another site";
            const title = `SM ${sm}, warp slot ${slot}: ${doing}`;
            const cell = add(tile, "a", { className: colours[first] ?? "other", title, tabIndex: -1 });
            const warp = `${map.dataset.device}.${sm}.${slot}`;
            Object.assign(cell.dataset, { site: own[0] ?? "none", sites: own.join(" "), warp });
            if (own.length > 1) {
                const share = 100 / own.length;
                const stripes = own.map((site, at) => `var(--${colours[site]}) 0 ${share * (at + 1)}%`);
                cell.style.background = `linear-gradient(90deg, ${stripes})`;
            }
            own.forEach((site) => drawn.add(site));
        });
    }
    const idle = patterns.size - busy.length;
    if (idle) add(map, "small", { textContent: idle === 1 ? "and 1 idle SM" : `and ${idle} idle SMs` });
    sites.forEach((_, site) => {
        const entry = add(map.previousSibling, "a");
        entry.dataset.site = site;
        entry.append(badges[site].cloneNode(true), ` ${waits[site]}`);
        if (!drawn.has(site)) add(entry, "small", { textContent: " (no cell of its own here)" });
    });
    const tiles = all("div:has(a)", map);
    const below = (cell, rows) => tiles[tiles.indexOf(cell.parentNode) + rows]?.querySelector("a");
    navigate(map, all("a", map), below);
}
