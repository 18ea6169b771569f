"""Generated scenes with known tracks, and IDF1, the share of boxes that have the right identity."""

import numpy as np

WIDTH, HEIGHT = 1280, 720


def overlaps(a, b):
    """Intersections of rows of left, top, width and height; and those over their unions."""
    low = np.maximum(a[:, None, :2], b[:, :2])
    high = np.minimum((a[:, :2] + a[:, 2:4])[:, None], b[:, :2] + b[:, 2:4])
    both = np.clip(high - low, 0, None).prod(axis=2)
    return both, both / (a[:, 2:4].prod(axis=1)[:, None] + b[:, 2:4].prod(axis=1) - both)


def scene(seed, walkers, speed, missed, frames=150):
    """Gives each frame's (true ids, true boxes, detections). The lower of two hides the higher."""
    random = np.random.default_rng(seed)
    sizes = random.uniform(25, 70, (walkers, 1)) * [1, 2.4]
    places = random.uniform(0, [WIDTH, HEIGHT], (walkers, 2))
    steps = random.normal(0, [speed, speed / 3], (walkers, 2))
    starts = random.integers(-frames, frames // 2, walkers)
    for frame in range(frames):
        steps += random.normal(0, speed / 25, steps.shape)
        places += steps * (starts < frame)[:, None]
        is_there = (starts <= frame) & ((places > 0) & (places < [WIDTH, HEIGHT])).all(axis=1)
        boxes = np.hstack([places - sizes / 2, sizes])[is_there]
        feet = boxes[:, 1] + boxes[:, 3]
        covered = overlaps(boxes, boxes)[0] * (feet[:, None] < feet)
        hidden = covered.max(axis=1, initial=0) / boxes[:, 2:].prod(axis=1)
        scores = np.clip(0.88 - hidden + random.normal(0, 0.06, len(boxes)), 0, 1)
        noisy = boxes + random.normal(0, 0.03, boxes.shape) * np.tile(boxes[:, 2:], 2)
        seen = np.column_stack([noisy.round(), scores, np.zeros(len(boxes))])
        seen = seen[(scores > 0.1) & (random.random(len(boxes)) > missed)]
        false = [[*random.integers(0, HEIGHT, 2), 40, 90, random.uniform(0.1, 0.5), 0]]
        yield np.flatnonzero(is_there), boxes, np.vstack([seen, false])


def idf1(frames, track):
    """`track` takes a frame's detections, and gives the ids and the boxes that it reports."""
    from scipy.optimize import linear_sum_assignment

    shared, count = {}, 0
    for true_ids, true_boxes, detections in frames:
        ids, boxes = track(detections)
        count += len(true_ids) + len(ids)
        for i, j in np.argwhere(overlaps(true_boxes, boxes)[1] >= 0.5):
            shared[true_ids[i], int(ids[j])] = shared.get((true_ids[i], int(ids[j])), 0) + 1
    table = np.zeros(np.max(list(shared), axis=0) + 1)
    table[tuple(np.transpose(list(shared)))] = list(shared.values())
    return 200 * table[linear_sum_assignment(table, maximize=True)].sum() / count
