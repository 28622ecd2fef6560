-- SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
-- A Wireshark dissector for skiff's native frames and greetings, which docs/native.md specifies.
--
-- Frames share their UDP port with RoCE, so this takes the port over from the InfiniBand dissector,
-- and passes on to it whatever is not a frame. Wireshark runs each Lua file of its plugin folder by
-- itself, which is why this is one file. It keeps to what Lua 5.1 to 5.4 have in common.
--
-- Offsets count from 0, as Wireshark's do. "data" is a string of the bytes that were captured.

local ROCE_PORT = 4791

local FRAME_OPCODE = 0xd0
local FRAME_VERSION = 1
local FRAME_HEADER_BYTES = 8
local RECORD_HEADER_BYTES = 8
local CRC_BYTES = 4
local MIN_FRAME_BYTES = FRAME_HEADER_BYTES + RECORD_HEADER_BYTES
local MIN_PROBE_BYTES = 512
local MAX_FRAME_BYTES = 9216
local CUT_UNIT = 8
local MAX_GAPS = 64
local PSN_COUNT = 0x1000000

local SEND_MIDDLE = 0x01
local UD_SEND_ONLY = 0x64
local XRC = 0xa0
local TYPED_ATOMIC = 0xc0
local NAK_SEQUENCE = 0x60

local GSI_QPN = 1
local MAD_BYTES = 256
local GREETING_VERSION = 1
local HELLO = 1
local HELLO_MAD_OFFSET = 20 -- a BTH and a DETH come first
local HELLO_BYTES = HELLO_MAD_OFFSET + MAD_BYTES + CRC_BYTES

local MAX_INFO_ITEMS = 6

local band, bxor, rshift = bit.band, bit.bxor, bit.rshift

local skiff = Proto("skiff", "skiff native frames")
local roce = DissectorTable.get("udp.port"):get_dissector(ROCE_PORT)

skiff.prefs.check_crc = Pref.bool("Check each frame's CRC", true,
	"Large captures load faster without it")

-- Opcodes

-- A row for each opcode that a record may have. "headers" follow the record's own, in this order.
local opcodes = {}
local opcode_names = {}

local function add_opcode(opcode, prefix, row)
	opcodes[opcode] = row
	opcode_names[opcode] = prefix .. row.operation .. (row.suffix or "")
end

local function add_reliable(opcode, row)
	local xrc = setmetatable({}, { __index = row })

	if not row.response then
		xrc.headers = { "xrceth", row.headers[1], row.headers[2] }
	end
	add_opcode(opcode, "RC ", row)
	add_opcode(XRC + opcode, "XRC ", xrc)
end

-- For the operations whose messages may have several packets.
local function add_segmented(opcode, operation, position, ...)
	local headers = { ... }
	local with = { immdt = " with Immediate", ieth = " with Invalidate" }

	add_reliable(opcode, {
		operation = operation,
		suffix = " " .. position .. (with[headers[#headers]] or ""),
		headers = headers,
		first = position == "First" or position == "Only",
		last = position == "Last" or position == "Only",
		response = operation == "READ Response",
		payload = true,
		segmented = true,
	})
end

local function only(operation, headers, row)
	row = row or {}
	row.operation, row.headers, row.first, row.last = operation, headers, true, true
	return row
end

add_segmented(0x00, "SEND", "First")
add_segmented(0x01, "SEND", "Middle")
add_segmented(0x02, "SEND", "Last")
add_segmented(0x03, "SEND", "Last", "immdt")
add_segmented(0x04, "SEND", "Only")
add_segmented(0x05, "SEND", "Only", "immdt")
add_segmented(0x06, "WRITE", "First", "reth")
add_segmented(0x07, "WRITE", "Middle")
add_segmented(0x08, "WRITE", "Last")
add_segmented(0x09, "WRITE", "Last", "immdt")
add_segmented(0x0a, "WRITE", "Only", "reth")
add_segmented(0x0b, "WRITE", "Only", "reth", "immdt")
add_reliable(0x0c, only("READ", { "reth" }))
add_segmented(0x0d, "READ Response", "First", "aeth")
add_segmented(0x0e, "READ Response", "Middle")
add_segmented(0x0f, "READ Response", "Last", "aeth")
add_segmented(0x10, "READ Response", "Only", "aeth")
add_reliable(0x11, only("ACK", { "aeth" }, { response = true, gaps = true }))
add_reliable(0x12, only("ATOMIC ACK", { "aeth", "atomicacketh" }, { response = true }))
add_reliable(0x13, only("COMPARE SWAP", { "atomiceth" }))
add_reliable(0x14, only("FETCH ADD", { "atomiceth" }))
add_segmented(0x16, "SEND", "Last", "ieth")
add_segmented(0x17, "SEND", "Only", "ieth")
add_reliable(0x1c, only("FLUSH", { "feth", "reth" }))
add_reliable(0x1d, only("ATOMIC WRITE", { "reth" }, { payload = true }))
add_opcode(TYPED_ATOMIC, "RC ", only("TYPED ATOMIC", { "typed", "reth" }, { payload = true }))
add_opcode(UD_SEND_ONLY, "UD ", only("SEND", { "deth" }, { payload = true, suffix = " Only" }))

-- Fields

local function from_zero(words)
	local names, number = {}, 0

	for word in words:gmatch("%S+") do
		names[number] = word
		number = number + 1
	end
	return names
end

local MTU_NAMES = { "256", "512", "1024", "2048", "4096" }
local CRC_BAD, CRC_GOOD, CRC_UNVERIFIED = 0, 1, 2
local CRC_STATUS_NAMES = from_zero("Bad Good Unverified")
local GREETING_NAMES = { "Hello", "Probe", "Answer" }
local ATOMIC_NAMES = from_zero([[MIN MAX SUM PROD LOR LAND BOR BAND LXOR BXOR READ WRITE CSWAP
	CSWAP_NE CSWAP_LE CSWAP_LT CSWAP_GE CSWAP_GT MSWAP]])
local TYPE_NAMES = from_zero([[INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 FLOAT DOUBLE
	FLOAT_COMPLEX DOUBLE_COMPLEX LONG_DOUBLE LONG_DOUBLE_COMPLEX]])
local SYNDROME_NAMES = {
	[NAK_SEQUENCE] = "NAK (PSN sequence error)",
	[0x61] = "NAK (invalid request)",
	[0x62] = "NAK (remote access error)",
	[0x63] = "NAK (remote operational error)",
}

for value = 0, 0x1f do
	SYNDROME_NAMES[value] = "ACK"
	SYNDROME_NAMES[0x20 + value] = "RNR NAK"
end

-- By their names in a display filter, less "skiff.".
local fields = {}

local function field(kind, name, ...)
	fields[name] = ProtoField[kind]("skiff." .. name, ...)
end

field("uint8", "frame.opcode", "Opcode", base.HEX)
field("bool", "frame.no_crc", "No CRC", 8, nil, 0x80)
field("uint8", "frame.mtu", "Path MTU", base.DEC, MTU_NAMES, 0x70)
field("uint8", "frame.version", "Version", base.DEC, nil, 0x0f)
field("uint16", "frame.pkey", "Partition key", base.HEX)
field("uint8", "frame.count", "Records")
field("uint24", "frame.destqp", "Destination QP")
field("uint32", "frame.size", "Size")
field("bytes", "frame.padding", "Padding")
field("uint32", "crc", "CRC", base.HEX)
field("uint8", "crc.status", "CRC status", base.DEC, CRC_STATUS_NAMES)

field("none", "record", "Record")
field("uint8", "opcode", "Opcode", base.HEX, opcode_names)
field("uint24", "psn", "PSN")
field("bool", "solicited", "Solicited", 16, nil, 0x8000)
field("bool", "ack_request", "ACK request", 16, nil, 0x4000)
field("bool", "more", "More of the last packet follows", 16, nil, 0x2000)
field("bool", "reserved", "Reserved", 16, nil, 0x1000)
field("uint16", "offset", "Offset", base.DEC, nil, 0x0fff)
field("uint16", "length", "Length")
field("uint24", "last_psn", "Last PSN touched")
field("none", "poll", "Poll")
field("bytes", "payload", "Payload")

field("none", "sack", "Selective ACK")
field("uint24", "sack.psn", "First missing PSN")
field("uint16", "sack.missing", "Packets missing")
field("uint16", "sack.arrived", "Packets arrived")

field("none", "greeting", "Greeting")
field("uint8", "greeting.version", "Version")
field("uint64", "greeting.nonce", "Nonce", base.HEX)
field("uint16", "greeting.kind", "Kind", base.DEC, GREETING_NAMES)
field("uint32", "greeting.srcqp", "Source QP")
field("uint32", "greeting.destqp", "Destination QP")
field("uint32", "greeting.features", "Features", base.HEX)
field("bool", "greeting.frames", "Native frames", 32, nil, 1)
field("bool", "greeting.no_crc", "Frames with no CRC", 32, nil, 2)
field("uint32", "greeting.frame_size", "Frame size")

-- The headers that follow a BTH in RoCE. Each member is an offset, a size, and a field's arguments.
local headers = {}

local function header(name, title, bytes, members)
	headers[name] = { bytes = bytes, members = members }
	field("none", name, title)
	for _, member in ipairs(members) do
		member.name = name .. "." .. member[3]
		field("uint" .. 8 * member[2], member.name, member[4], member[5], member[6], member[7])
	end
end

header("xrceth", "XRCETH", 4, { { 1, 3, "srq", "SRQ", base.DEC } })
header("deth", "DETH", 8, {
	{ 0, 4, "q_key", "Q_Key", base.HEX },
	{ 5, 3, "srcqp", "Source QP", base.DEC },
})
header("feth", "FETH", 4, {
	{ 0, 4, "selectivity", "Selectivity", base.DEC, { [0] = "Range", "Whole region" }, 0x30 },
	{ 0, 4, "placement", "Placement", base.DEC, { "Global", "Persistent", "Both" }, 0x0f },
})
header("typed", "Typed atomic", 4, {
	{ 0, 1, "operation", "Operation", base.DEC, ATOMIC_NAMES },
	{ 1, 1, "type", "Type", base.DEC, TYPE_NAMES },
	{ 2, 1, "fetch", "Returns the old values", base.DEC, { [0] = "No", "Yes" }, 0x01 },
})
header("reth", "RETH", 16, {
	{ 0, 8, "va", "Virtual address", base.HEX },
	{ 8, 4, "r_key", "R_Key", base.HEX },
	{ 12, 4, "dmalen", "DMA length", base.DEC },
})
header("atomiceth", "AtomicETH", 28, {
	{ 0, 8, "va", "Virtual address", base.HEX },
	{ 8, 4, "r_key", "R_Key", base.HEX },
	{ 12, 8, "swap_add", "Swap or add", base.DEC },
	{ 20, 8, "compare", "Compare", base.DEC },
})
header("aeth", "AETH", 4, {
	{ 0, 1, "syndrome", "Syndrome", base.HEX, SYNDROME_NAMES },
	{ 1, 3, "msn", "MSN", base.DEC },
})
header("atomicacketh", "AtomicAckETH", 8, { { 0, 8, "original", "Original value", base.DEC } })
header("immdt", "ImmDt", 4, { { 0, 4, "value", "Immediate data", base.HEX } })
header("ieth", "IETH", 4, { { 0, 4, "r_key", "R_Key", base.HEX } })

for _, row in pairs(opcodes) do
	row.header_bytes = RECORD_HEADER_BYTES
	for _, name in ipairs(row.headers) do
		row.header_bytes = row.header_bytes + headers[name].bytes
	end
end

skiff.fields = fields

local experts = {}

local function add_expert(name, text, group, severity)
	experts[name] = ProtoExpert.new("skiff.expert." .. name, text, expert.group[group],
		expert.severity[severity])
end

add_expert("malformed", "Malformed frame", "MALFORMED", "ERROR")
add_expert("bad_crc", "Bad CRC", "CHECKSUM", "ERROR")
add_expert("nak", "The responder refuses a request", "RESPONSE_CODE", "WARN")
add_expert("resend", "The responder asks for packets again", "SEQUENCE", "NOTE")
add_expert("truncated", "The capture lacks the end of this frame", "UNDECODED", "NOTE")
add_expert("version", "A greeting of an unknown version", "UNDECODED", "NOTE")

skiff.experts = experts

-- Parsing

local function number_at(data, offset, size)
	local value = 0

	for index = offset + 1, offset + size do
		value = value * 256 + data:byte(index)
	end
	return value
end

local crc_table = {}

for value = 0, 255 do
	local crc = value

	for _ = 1, 8 do
		crc = bxor(rshift(crc, 1), band(crc, 1) == 1 and 0x82f63b78 or 0)
	end
	crc_table[value] = crc
end

local CRC_START = bit.tobit(0xffffffff)
-- What the CRC of a good frame comes to, taken over its own CRC too.
local CRC_RESIDUE = bit.tobit(0xb798b438)

local function crc_add_word(crc, data, offset)
	local a, b, c, d = data:byte(offset + 1, offset + 4)

	crc = bxor(crc, a, bit.lshift(b, 8), bit.lshift(c, 16), bit.lshift(d, 24))
	for _ = 1, 4 do
		crc = bxor(rshift(crc, 8), crc_table[band(crc, 0xff)])
	end
	return crc
end

-- The first offset from "least" to "most" at which a good CRC ends the frame at "start", if any.
local function find_crc(data, start, least, most)
	local crc = CRC_START

	for offset = start, most - 4, 4 do
		crc = crc_add_word(crc, data, offset)
		if crc == CRC_RESIDUE and offset + 4 >= least then
			return offset + 4
		end
	end
end

local function parse_record(data, offset, mtu)
	local opcode, flags = data:byte(offset + 1), data:byte(offset + 5)
	local record = {
		start = offset,
		opcode = opcode,
		row = opcodes[opcode],
		psn = number_at(data, offset + 1, 3),
		ack_request = band(flags, 0x40) ~= 0,
		more = band(flags, 0x20) ~= 0,
		reserved = band(flags, 0x10) ~= 0,
		offset = number_at(data, offset + 4, 2) % 0x1000,
		length = number_at(data, offset + 6, 2),
	}

	record.packets = math.max(math.ceil((record.offset + record.length) / mtu), 1)
	record.poll = opcode % XRC == SEND_MIDDLE and record.length == 0
	if record.row then
		record.payload = offset + record.row.header_bytes
		record.stop = record.payload + record.length + -record.length % 4
	end
	return record
end

local function fault_of_payload(record, mtu)
	local row, whole = record.row, (record.offset + record.length) % mtu == 0

	if record.length == 0 then
		if record.offset > 0 or record.more or not (record.poll or row.first and row.last) then
			return "Only a whole message or a poll may be empty"
		end
	elseif record.packets > 1 and not row.segmented then
		return "This operation has only one packet"
	elseif record.more and whole then
		return "MORE is set at the end of a full packet"
	elseif (record.more or not row.last) and record.length % CUT_UNIT ~= 0 then
		return "The packet is not cut at a multiple of 8 bytes"
	end
end

-- The rule that a record's header breaks, if any.
local function fault_of_record(record, frame)
	local row = record.row

	if not row then
		return "No record has this opcode"
	elseif record.reserved then
		return "The reserved bit is set"
	elseif record.more and not row.last then
		return "MORE is set before the message's last packet"
	elseif record.offset >= frame.mtu or record.offset % CUT_UNIT ~= 0 then
		return "The offset is not a multiple of 8 below the path MTU"
	elseif record.opcode == UD_SEND_ONLY and frame.qpn ~= GSI_QPN then
		return "A datagram in a frame must be for QP 1"
	elseif (record.opcode == UD_SEND_ONLY or not row.payload) and
		(record.more or record.offset > 0) then
		return "A packet with this opcode cannot be cut"
	elseif row.payload then
		return fault_of_payload(record, frame.mtu)
	elseif row.gaps and (record.length > 4 * MAX_GAPS or record.length % 4 ~= 0) then
		return "A selective ACK has 1 to 64 pairs of counts"
	elseif not row.gaps and record.length > 0 then
		return "This opcode has no payload"
	end
end

-- Reads the records' headers, as far as they are sound and captured. "frame.stop" is where the
-- records end, if that is known.
local function parse_frame(data, start)
	local flags = data:byte(start + 2)
	local mtu = MTU_NAMES[band(rshift(flags, 4), 7)]
	local offset = start + FRAME_HEADER_BYTES
	local frame = {
		start = start,
		crc_bytes = band(flags, 0x80) == 0 and CRC_BYTES or 0,
		mtu = tonumber(mtu or 0),
		count = data:byte(start + 5),
		qpn = number_at(data, start + 5, 3),
		records = {},
	}

	frame.fault = band(flags, 0x0f) ~= FRAME_VERSION and "The version is unknown" or
		not mtu and "The path MTU is not one of 256 to 4096" or
		frame.count == 0 and "The frame has no records"
	if frame.fault then
		return frame
	end
	for index = 1, frame.count do
		if offset + RECORD_HEADER_BYTES > #data then
			frame.beyond_capture = true
			return frame
		end

		local record = parse_record(data, offset, frame.mtu)

		frame.records[index] = record
		record.fault = fault_of_record(record, frame)
		if record.fault then
			return frame
		end
		offset = record.stop
	end
	frame.stop = offset
	return frame
end

local function is_greeting(data, offset)
	return #data >= offset + MAD_BYTES and data:sub(offset + 1, offset + 4):match("^\1\13.\3") and
		data:sub(offset + 25, offset + 32) == "skiff\0\0\0"
end

local function is_hello(data, offset)
	return data:byte(offset + 1) == UD_SEND_ONLY and is_greeting(data, offset + HELLO_MAD_OFFSET) and
		number_at(data, offset + 5, 3) == GSI_QPN
end

-- Trains. A capture on the sender comes before GSO, and one on the receiver after GRO, so one
-- datagram may hold many frames. Their size is not in the capture, and has to be found.

-- Whether a frame, or with "or_roce" a packet, of the same connection seems to start at "offset".
-- The two ends of a connection may differ in the top bit of the partition key.
local function starts_datagram(data, offset, frame, or_roce)
	local version = band(data:byte(offset + 2), 0x0f)

	if number_at(data, offset + 2, 2) % 0x8000 ~= number_at(data, frame.start + 2, 2) % 0x8000 then
		return false
	elseif data:byte(offset + 1) == FRAME_OPCODE then
		return version == FRAME_VERSION
	end
	return or_roce and version == 0 and number_at(data, offset, 4) ~= 0
end

-- Returns where the frame ends, and the status of its CRC. "stop" is where the datagram ends.
local function find_end(data, frame, stop)
	local start, checked = frame.start, frame.crc_bytes > 0 and skiff.prefs.check_crc
	local most = math.min(start + MAX_FRAME_BYTES, #data)
	local least = (frame.stop or start + MIN_FRAME_BYTES) + frame.crc_bytes
	local found = checked and find_crc(data, start, least, most)
	local whole = #data == stop

	if found then
		return found, CRC_GOOD
	elseif not whole and (frame.beyond_capture or least > #data) then
		return stop, CRC_UNVERIFIED
	end

	-- Past sound records there is only padding. Otherwise the lengths are not to be trusted, and
	-- the search goes through payload, where a RoCE header is too easily matched by chance.
	local sound = frame.stop and least <= stop and not checked

	found = stop
	for offset = sound and least or start + MIN_FRAME_BYTES, math.min(most, #data - 4), 4 do
		if starts_datagram(data, offset, frame, sound) then
			found = offset
			break
		end
	end
	if not checked or found > #data then
		return found, CRC_UNVERIFIED
	end
	return found, find_crc(data, start, found, found) and CRC_GOOD or CRC_BAD
end

-- The Info column

local function note(summary, text)
	summary[#summary + 1] = { text = text }
end

-- A run of records of one operation is shown as one item.
local function note_record(summary, record)
	local row, item = record.row, summary[#summary]
	local begins = row.first and record.offset == 0
	local psn = record.psn

	if not item or item.operation ~= row.operation or
		(psn ~= item.last_psn and psn ~= (item.last_psn + 1) % PSN_COUNT) then
		item = { operation = row.operation, psn = psn, bytes = 0, messages = begins and 0 or 1 }
		summary[#summary + 1] = item
	end
	item.last_psn = (psn + record.packets - 1) % PSN_COUNT
	item.bytes = item.bytes + record.length
	item.messages = item.messages + (begins and 1 or 0)
end

local function psn_range(first, last)
	return first == last and tostring(first) or first .. "-" .. last
end

local function text_of(item)
	return item.text or string.format("%s%s PSN=%s%s", item.operation,
		item.messages > 1 and " x" .. item.messages or "", psn_range(item.psn, item.last_psn),
		item.bytes > 0 and " Len=" .. item.bytes or "")
end

local function info_of(summary)
	local texts = {}

	for index = 1, math.min(#summary, MAX_INFO_ITEMS) do
		texts[index] = text_of(summary[index])
	end
	if #summary > MAX_INFO_ITEMS then
		texts[#texts + 1] = "and " .. #summary - MAX_INFO_ITEMS .. " more"
	end
	return (summary.qpn and "QP=" .. summary.qpn .. " " or "") .. table.concat(texts, ", ") ..
		(summary.frames > 1 and " (" .. summary.frames .. " frames)" or "") ..
		(summary.bad_crc and " [Bad CRC]" or "") .. (summary.malformed and " [Malformed]" or "") ..
		(summary.truncated and " [Truncated]" or "")
end

-- The tree. "packet" has the datagram's tvb and data, and the summary for the Info column.

local function complain(packet, item, name, ...)
	item:add_proto_expert_info(experts[name], ...)
	packet.summary[name] = true
end

local function show_greeting(packet, tree, offset, framed)
	local tvb, data = packet.tvb, packet.data
	local kind, size = number_at(data, offset + 16, 2), number_at(data, offset + 44, 4)
	local features = data:byte(offset + 44)
	local item = tree:add(fields.greeting, tvb(offset, MAD_BYTES))

	item:add(fields["greeting.version"], tvb(offset + 2, 1))
	if data:byte(offset + 3) ~= GREETING_VERSION then
		complain(packet, item, "version")
		return note(packet.summary, "Greeting of version " .. data:byte(offset + 3))
	end
	item:add(fields["greeting.nonce"], tvb(offset + 8, 8))
	item:add(fields["greeting.kind"], tvb(offset + 16, 2))
	item:add(fields["greeting.srcqp"], tvb(offset + 32, 4))
	item:add(fields["greeting.destqp"], tvb(offset + 36, 4))

	local bits = item:add(fields["greeting.features"], tvb(offset + 40, 4))

	bits:add(fields["greeting.frames"], tvb(offset + 40, 4))
	bits:add(fields["greeting.no_crc"], tvb(offset + 40, 4))
	item:add(fields["greeting.frame_size"], tvb(offset + 44, 4))

	if not GREETING_NAMES[kind] then
		complain(packet, item, "malformed", "No greeting is of this kind")
	elseif kind ~= HELLO and not framed then
		complain(packet, item, "malformed", "A probe or an answer must be in a frame")
	elseif kind ~= HELLO and (size < MIN_PROBE_BYTES or size > MAX_FRAME_BYTES or size % 4 ~= 0) then
		complain(packet, item, "malformed", "The frame size is not a multiple of 4 from 512 to 9216")
	end

	local text = string.format("%s QP=%d to QP=%d Offers=%s%s", GREETING_NAMES[kind] or "Greeting",
		number_at(data, offset + 32, 4), number_at(data, offset + 36, 4),
		band(features, 1) == 0 and "RoCE" or band(features, 2) == 0 and "crc" or "checksum",
		kind == HELLO and "" or " Size=" .. size)

	item:append_text(": " .. text)
	note(packet.summary, text)
end

-- Returns the missing PSNs, as text.
local function show_gaps(packet, tree, record)
	local tvb, psn, ranges = packet.tvb, record.psn, {}
	local item = tree:add(fields.sack, tvb(record.payload, record.length))

	for offset = record.payload, record.stop - 4, 4 do
		local missing = number_at(packet.data, offset, 2)
		local arrived = number_at(packet.data, offset + 2, 2)
		local gap = item:add(fields["sack.psn"], tvb(offset, 4), psn):set_generated()

		gap:add(fields["sack.missing"], tvb(offset, 2))
		gap:add(fields["sack.arrived"], tvb(offset + 2, 2))
		if missing == 0 or arrived == 0 then
			complain(packet, gap, "malformed", "A count in a selective ACK is 0")
			break
		end
		if #ranges <= MAX_INFO_ITEMS then
			ranges[#ranges + 1] = #ranges == MAX_INFO_ITEMS and "..." or
				psn_range(psn, (psn + missing - 1) % PSN_COUNT)
		end
		psn = (psn + missing + arrived) % PSN_COUNT
	end
	return table.concat(ranges, ",")
end

local function show_ack(packet, item, record)
	local syndrome = packet.data:byte(record.start + RECORD_HEADER_BYTES + 1)
	local name = SYNDROME_NAMES[syndrome] or "NAK"
	local text = name .. " PSN=" .. record.psn

	if record.length > 0 and syndrome ~= NAK_SEQUENCE then
		item:add(fields.payload, packet.tvb(record.payload, record.length)):append_text(" (ignored)")
	elseif record.length > 0 then
		text = "Selective ACK Missing=" .. show_gaps(packet, item, record)
	end
	if syndrome == NAK_SEQUENCE or name == "RNR NAK" then
		complain(packet, item, "resend")
	elseif name ~= "ACK" then
		complain(packet, item, "nak")
	end
	note(packet.summary, text)
end

local function show_headers(packet, tree, record)
	local offset = record.start + RECORD_HEADER_BYTES

	for _, name in ipairs(record.row.headers) do
		local item = tree:add(fields[name], packet.tvb(offset, headers[name].bytes))

		for _, member in ipairs(headers[name].members) do
			item:add(fields[member.name], packet.tvb(offset + member[1], member[2]))
		end
		offset = offset + headers[name].bytes
	end
end

-- The record's headers have been captured, and its payload perhaps only in part.
local function show_contents(packet, item, record)
	local captured = math.min(record.length, #packet.data - record.payload)

	show_headers(packet, item, record)
	if record.row.gaps and captured == record.length then
		show_ack(packet, item, record)
	elseif record.poll then
		item:add(fields.poll, packet.tvb(record.start, RECORD_HEADER_BYTES)):set_generated()
		note(packet.summary, "Poll PSN=" .. record.psn)
	elseif record.opcode == UD_SEND_ONLY and record.length == MAD_BYTES and
		is_greeting(packet.data, record.payload) then
		show_greeting(packet, item, record.payload, true)
	else
		if captured > 0 then
			item:add(fields.payload, packet.tvb(record.payload, captured))
		end
		note_record(packet.summary, record)
	end
end

-- Returns whether the record is sound. The frame has room for records up to "limit".
local function show_record(packet, tree, record, limit)
	local tvb, start = packet.tvb, record.start
	local fault = record.fault or record.stop > limit and "The record runs past the frame's end"
	local bytes = fault and RECORD_HEADER_BYTES or math.min(record.stop, #packet.data) - start
	local item = tree:add(fields.record, tvb(start, bytes))

	item:append_text(string.format(": %s, PSN %d, %d bytes",
		opcode_names[record.opcode] or "Unknown", record.psn, record.length))
	item:add(fields.opcode, tvb(start, 1))
	item:add(fields.psn, tvb(start + 1, 3))
	for _, name in ipairs({ "solicited", "ack_request", "more", "reserved", "offset" }) do
		item:add(fields[name], tvb(start + 4, 2))
	end
	item:add(fields.length, tvb(start + 6, 2))
	if fault then
		complain(packet, item, "malformed", fault)
		return false
	end
	item:add(fields.last_psn, tvb(start + 1, 3), (record.psn + record.packets - 1) % PSN_COUNT)
		:set_generated()
	if record.payload <= #packet.data then
		show_contents(packet, item, record)
	end
	return true
end

local function show_records(packet, tree, frame, limit)
	local offset = frame.start + FRAME_HEADER_BYTES

	for index = 1, frame.count do
		local record = frame.records[index]

		if offset + RECORD_HEADER_BYTES > limit then
			return complain(packet, tree, "malformed", "The frame has fewer records than it says")
		elseif not record or not show_record(packet, tree, record, limit) then
			return
		end
		offset = record.stop
	end
	if offset < limit and limit <= #packet.data then
		tree:add(fields["frame.padding"], packet.tvb(offset, limit - offset))
	end
end

local function show_crc(packet, tree, offset, status)
	local range = packet.tvb(offset, CRC_BYTES)
	local item = tree:add_le(fields.crc, range)

	tree:add(fields["crc.status"], range, status):set_generated()
	if status == CRC_BAD then
		complain(packet, item, "bad_crc")
	end
end

-- Returns where the frame ends.
local function show_frame(packet, root, start)
	local tvb, data, summary = packet.tvb, packet.data, packet.summary

	summary.frames = summary.frames + 1
	if start + FRAME_HEADER_BYTES > #data then
		local tree = root:add(skiff, tvb(start, #data - start))

		if start + FRAME_HEADER_BYTES > packet.size then
			complain(packet, tree, "malformed", "The frame is shorter than its header")
		else
			complain(packet, tree, "truncated")
		end
		return packet.size
	end

	local frame = parse_frame(data, start)
	local stop, status = find_end(data, frame, packet.size)
	local size, captured = stop - start, stop <= #data
	local tree = root:add(skiff, tvb(start, math.min(stop, #data) - start),
		"skiff frame, QP " .. frame.qpn)

	summary.qpn = summary.qpn or frame.qpn ~= GSI_QPN and frame.qpn
	tree:add(fields["frame.opcode"], tvb(start, 1))
	for _, name in ipairs({ "frame.no_crc", "frame.mtu", "frame.version" }) do
		tree:add(fields[name], tvb(start + 1, 1))
	end
	tree:add(fields["frame.pkey"], tvb(start + 2, 2))
	tree:add(fields["frame.count"], tvb(start + 4, 1))
	tree:add(fields["frame.destqp"], tvb(start + 5, 3))
	if captured then
		tree:add(fields["frame.size"], tvb(start, size), size):set_generated()
	else
		complain(packet, tree, "truncated")
	end

	local fault = frame.fault or captured and (size % 4 ~= 0 or size > MAX_FRAME_BYTES) and
		"The frame's size is not a multiple of 4 up to 9216"

	if fault then
		complain(packet, tree, "malformed", fault)
		return stop
	end
	show_records(packet, tree, frame, stop - frame.crc_bytes)
	if captured and frame.crc_bytes > 0 and size >= FRAME_HEADER_BYTES + CRC_BYTES then
		show_crc(packet, tree, stop - CRC_BYTES, status)
	end
	return stop
end

-- Returns where the packet ends. GRO joins datagrams of one size, whatever their format, so the
-- packet is at most as long as the one before it.
local function show_roce(packet, pinfo, root, start, segment)
	local hello = is_hello(packet.data, start)
	local size = math.min(hello and HELLO_BYTES or segment, packet.size - start)

	if roce and start + size <= #packet.data then
		-- An exception in there has been shown in the tree, and need not hide the frames after it.
		pcall(roce.call, roce, packet.tvb(start, size):tvb(), pinfo, root)
	end
	if hello then
		local tree = root:add(skiff, packet.tvb(start + HELLO_MAD_OFFSET, MAD_BYTES), "skiff hello")

		show_greeting(packet, tree, start + HELLO_MAD_OFFSET, false)
	else
		note(packet.summary, "RoCE packet")
	end
	return start + size
end

function skiff.dissector(tvb, pinfo, root)
	local opcode = tvb:len() > 0 and tvb(0, 1):uint()
	local data = (opcode == FRAME_OPCODE or opcode == UD_SEND_ONLY) and tvb:raw()

	if opcode ~= FRAME_OPCODE and not (data and is_hello(data, 0)) then
		if not roce then
			return 0
		end
		-- Lua would report that dissector's exception a second time, as an error of its own.
		pcall(roce.call, roce, tvb, pinfo, root)
		return tvb:len()
	end

	local packet = { tvb = tvb, data = data, size = tvb:reported_len(), summary = { frames = 0 } }
	local offset, segment = 0, packet.size

	while offset < #data do
		local start = offset

		if data:byte(start + 1) == FRAME_OPCODE then
			offset = show_frame(packet, root, start)
		else
			offset = show_roce(packet, pinfo, root, start, segment)
		end
		segment = offset - start
	end
	packet.summary.truncated = #data < packet.size
	pinfo.cols.protocol:set("skiff")
	pinfo.cols.info:set(info_of(packet.summary))
	return #data
end

DissectorTable.get("udp.port"):add(ROCE_PORT, skiff)
