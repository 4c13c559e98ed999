"""A walking person, and writers for the formats in which tools would save them."""

import io
import struct

import numpy as np

JOINTS = ["hips", "head", "left_hand", "right_hand", "left_foot", "right_foot"]
SKELETON = {"joints": JOINTS, "parents": ["", "hips", "head", "head", "hips", "hips"], "root": "hips"}
SKELETON |= {"head": "head", "foot": "left_foot", "pairs": [JOINTS[2:4], JOINTS[4:]]}
STANDING = np.array([[0, 950, 0], [0, 1650, 0], [300, 1000, 50], [-300, 1000, 50], [120, 50, 0], [-120, 50, 0]])
SWING = np.array([0, 0, 200, -200, -250, 250])


def person(times, phase=0.0):
    """(times, 6, 3) mm, y up: someone who faces z, swings their limbs and moves along x at 200 mm/s."""
    times = np.asarray(times, float)[:, None]
    moved = np.broadcast_arrays(100 + 200 * times, 0 * times, 3000 + SWING * np.sin(5 * times + phase))
    return STANDING + np.stack(moved, axis=-1)


def z_up(poses):
    return poses[..., [0, 2, 1]] * (1, -1, 1)


def rows(values, between=",", blank="nan"):
    text = io.StringIO()
    np.savetxt(text, values, "%.15g", between)
    return text.getvalue().replace("nan", blank)


def flat(poses):
    return poses.reshape(len(poses), -1).round(6)


def plain_csv(poses, joints=JOINTS, name="{joint}_{axis}", axes="xyz", between=",", **leading):
    header = [*leading, *(name.format(joint=joint, axis=axis) for joint in joints for axis in axes)]
    return f"{between.join(header)}\n{rows(np.column_stack([*leading.values(), flat(poses)]), between)}".encode()


def long_csv(poses, joints=JOINTS):
    lines = (f"{t},{j},{x},{y},{z}" for t, pose in enumerate(poses) for j, (x, y, z) in zip(joints, pose, strict=True))
    return "\n".join(["frame,landmark,x,y,z", *lines]).encode()


def deeplabcut_csv(poses, joints=JOINTS):
    header = [["scorer", *["DLC_3D"] * 3 * len(joints)], ["bodyparts", *np.repeat(joints, 3)]]
    header.append(["coords", *"xyz" * len(joints)])
    return "\n".join([*map(",".join, header), rows(np.column_stack([np.arange(len(poses)), flat(poses)]))]).encode()


def trc(poses, rate=30, units="mm", joints=JOINTS, between="\t", stated_rate=None, decimals=6):
    frames = np.arange(len(poses))
    stated = rate if stated_rate is None else stated_rate
    header = [
        ["PathFileType", 4, "(X/Y/Z)", "take.trc"],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [stated, stated, len(poses), len(joints), units],
        ["Frame#", "Time", *(cell for joint in joints for cell in (joint, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(joints)) for axis in "XYZ")],
        [],
    ]
    body = rows(np.column_stack([frames + 1, (frames / rate).round(decimals), flat(poses)]), between, "")
    return "\n".join([*(between.join(map(str, line)) for line in header), body]).encode()


def vicon_csv(poses, rate=30, joints=JOINTS, subject="Ann:"):
    names = "".join(f"{subject}{joint},,," for joint in joints)
    body = rows(np.column_stack([np.arange(len(poses)) + 1, np.zeros(len(poses)), flat(poses)]), blank="")
    header = f"Trajectories\n{rate}\n,,{names}\nFrame,Sub Frame{',X,Y,Z' * len(joints)}\n,{',mm' * 3 * len(joints)}\n"
    return (header + body).encode()


def motive_csv(things, rate=30, space="Global"):
    """`things` maps (type, name) to (frames, 3) metres. All but markers get a rotation too."""
    count = len(next(iter(things.values())))
    header = [["", "Type"], ["", "Name"], ["", "ID"], ["", ""], ["Frame", "Time (Seconds)"]]
    columns = [np.arange(count), (np.arange(count) / rate).round(6)]
    for (kind, name), positions in things.items():
        for measure, axes in [("Rotation", "XYZW"), ("Position", "XYZ")][kind.endswith("Marker") :]:
            for line, cells in zip(header, [[kind], [name], ['"1"'], [measure], axes], strict=True):
                line.extend(cells if cells is axes else cells * len(axes))
            columns.append(positions.round(6) if measure == "Position" else np.full((count, 4), 0.5))
    facts = f"Format Version,1.23,Take Notes,,Export Frame Rate,{rate},Length Units,Meters,Coordinate Space,{space}"
    return "\n".join([facts, "", *map(",".join, header), rows(np.column_stack(columns), blank="")]).encode()


def bones(poses, joints=JOINTS, subject="Ann"):
    return {("Bone", f"{subject}:{joint}"): poses[:, n] / 1000 for n, joint in enumerate(joints)}


def qualisys_tsv(poses, rate=30, joints=JOINTS):
    header = f"NO_OF_FRAMES\t{len(poses)}\nFREQUENCY\t{rate}\nDATA_INCLUDED\t3D\nMARKER_NAMES\t" + "\t".join(joints)
    return (header + "\n" + rows(flat(poses), "\t", "0")).encode()


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def bvh(joints, motion, frame_time="0.0333333"):
    """`joints` are (name, depth, offset, channels), with channels like "xyzZXY": small letters are positions."""
    lines, open_braces = ["HIERARCHY"], 0
    for name, depth, offset, channels in joints:
        lines += ["}"] * (open_braces - depth)
        lines += [f"{'JOINT' if depth else 'ROOT'} {name}" if name else "End Site", "{"]
        lines.append(f"OFFSET {' '.join(map(str, offset))}")
        named = [f"{axis.upper()}{'position' if axis.islower() else 'rotation'}" for axis in channels]
        lines += [f"CHANNELS {len(named)} {' '.join(named)}"] if name else []
        open_braces = depth + 1
    lines += ["}"] * open_braces + ["MOTION", f"Frames: {len(motion)}", f"Frame Time: {frame_time}"]
    return "\n".join([*lines, rows(np.round(motion, 6), " ")]).encode()


def bvh_of(poses, rate=30, joints=JOINTS):
    """Every joint hangs from the first, and has position channels."""
    tree = [(joint, min(n, 1), (0, 0, 0), "xyz") for n, joint in enumerate(joints)]
    return bvh(tree, flat(np.concatenate([poses[:, :1], poses[:, 1:] - poses[:, :1]], axis=1)), f"{1 / rate:.7f}")


def c3d(poses, rate=30, joints=JOINTS, scale=-1.0, processor="intel", analog=0, first=1, **texts):
    """A negative `scale` stores floats. `texts` are further parameters of the group POINT."""
    order = ">" if processor == "mips" else "<"

    def floats(values):
        values = np.asarray(values, f"{order}f4")
        return ((values * 4).view("<u2").reshape(-1, 2)[:, ::-1] if processor == "dec" else values).tobytes()

    def entry(group, name, content):
        return struct.pack(f"{order}bb{len(name)}sH", len(name), group, name.encode(), len(content) + 2) + content

    section = bytes([1, 80, 0, {"intel": 84, "dec": 85, "mips": 86}[processor]]) + entry(-1, "POINT", b"\0")
    labels = {f"LABELS{n // 255 + 1 if n else ''}": joints[n : n + 255] for n in range(0, len(joints), 255)}
    for name, words in (labels | {"UNITS": ["mm"]} | texts).items():
        padded = "".join(word.ljust(24) for word in words).encode()
        section += entry(1, name, struct.pack("bBBB", -1, 2, 24, len(words)) + padded + b"\0")
    for name, count in {"USED": len(joints), "FRAMES": min(len(poses), 65535)}.items():
        section += entry(1, name, struct.pack(f"{order}bBHx", 2, 0, count))
    for name, number in {"SCALE": scale, "RATE": rate}.items():
        section += entry(1, name, b"\4\0" + floats([number]) + b"\0")
    section += bytes(512 - len(section) % 512)
    last = min(first + len(poses) - 1, 65535)
    header = struct.pack(f"{order}BB5H", 2, 80, len(joints), analog, first, last, 0) + floats([scale])
    header += struct.pack(f"{order}HH", 2 + len(section) // 512, 1) + floats([rate])
    residuals = np.where(np.isnan(poses[..., :1]), -1, 0)
    points = np.concatenate([np.nan_to_num(poses, nan=7) / (1 if scale < 0 else scale), residuals], axis=-1)
    words = np.column_stack([points.reshape(len(poses), -1), np.ones((len(poses), analog))])
    data = floats(words.ravel()) if scale < 0 else words.round().astype(f"{order}i2").tobytes()
    return header.ljust(512, b"\0") + section + data


# Each format's suffix and writer. All take poses in mm.
WRITERS = {
    "bvh": (".bvh", bvh_of),
    "c3d": (".c3d", c3d),
    "trc": (".trc", trc),
    "npy": (".npy", npy),
    "csv": (".csv", plain_csv),
    "long csv": (".csv", long_csv),
    "deeplabcut": (".csv", deeplabcut_csv),
    "vicon": (".csv", vicon_csv),
    "motive": (".csv", lambda poses: motive_csv(bones(poses))),
    "qualisys": (".tsv", qualisys_tsv),
}
