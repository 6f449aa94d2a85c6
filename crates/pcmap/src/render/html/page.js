// Draws the maps. Text from the report reaches the page only as a title, never as markup.
"use strict";

const MOST_SMS = 1024;
const MOST_WARPS = 256;
const sections = [...document.querySelectorAll("section")];
const links = [...document.querySelectorAll("nav a")];

function add(parent, tag, className, title) {
    return parent.appendChild(Object.assign(document.createElement(tag), { className, title }));
}

function* numbers(ranges) {
    for (const range of ranges.split(",").filter(Boolean)) {
        const [first, last = first] = range.split("-").map(Number);
        for (let number = first; number <= Math.min(last, MOST_SMS); number++) yield number;
    }
}

function* names(runs) {
    for (const [prefix, first, count, digits, suffix] of runs) {
        for (let step = 0; step < count; step++) {
            yield first === null ? prefix : prefix + String(first + step).padStart(digits, "0") + suffix;
        }
    }
}

function reveal(site) {
    site.open = true;
    site.scrollIntoView({ block: "nearest" });
}

function drawWarps(map, sites) {
    const colours = map.dataset.colours.split(" ");
    const patterns = new Map();
    for (const { ids, warps } of JSON.parse(map.dataset.sms)) {
        for (const id of numbers(ids)) patterns.set(id, warps);
    }
    for (const [id, warps] of [...patterns].sort(([a], [b]) => a - b)) {
        const tile = add(map, "div", "", `SM ${id}`);
        [...warps.slice(0, MOST_WARPS)].forEach((mark, slot) => {
            const index = parseInt(mark, 36);
            const site = sites[index];
            const doing = site ? site.querySelector("summary").children[4].textContent : "";
            const title = `SM ${id}, warp slot ${slot}` + (site ? `: waits on ${doing}` : "");
            const cell = add(tile, "i", mark === "." ? "idle" : colours[index] ?? "other", title);
            if (site) cell.onclick = () => reveal(site);
        });
    }
}

function show(index) {
    sections.forEach((section, other) => (section.hidden = other !== index));
    links.forEach((link, other) => (link.ariaCurrent = String(other === index)));
    const sites = sections[index].querySelectorAll(".site");
    for (const map of sections[index].querySelectorAll(".sms:empty")) drawWarps(map, sites);
}

function drawRanks(map) {
    const labels = [...names(JSON.parse(map.dataset.names ?? "[]"))];
    const marks = [...map.dataset.cells];
    // A power of two, so that a node's ranks stay together and a stride shows as a stripe.
    const columns = Math.min(2 ** Math.ceil(Math.log2(8 * marks.length) / 2), innerWidth < 700 ? 64 : 256);
    map.style.setProperty("--columns", Math.max(columns, innerWidth < 700 ? 16 : 32));
    map.style.setProperty("--gap", `${Math.min(Math.floor(128 / columns), 4)}px`);
    map.classList.toggle("dense", columns > 128);
    marks.forEach((mark, at) => {
        const index = parseInt(mark, 36);
        const link = links[index];
        const colour = link?.firstElementChild.className ?? (mark === "." ? "missing" : "other");
        const doing = link?.lastElementChild.textContent ?? (mark === "." ? "no snapshot" : "another group");
        const cell = add(map, "i", colour, labels[at] ? `${labels[at]}: ${doing}` : doing);
        if (link) cell.onclick = () => show(index);
    });
}

links.forEach((link, index) => {
    link.onclick = (event) => {
        event.preventDefault();
        show(index);
    };
});
for (const link of document.querySelectorAll(".releasers a")) {
    link.onclick = (event) => {
        event.preventDefault();
        reveal(document.getElementById(link.hash.slice(1)));
    };
}
// A long line is cut short in its column.
for (const cell of document.querySelectorAll(".code td")) cell.title = cell.textContent;
document.querySelectorAll("#ranks").forEach(drawRanks);
show(Math.max(0, sections.findIndex((section) => `#${section.id}` === location.hash)));
