package main

func Example() {
	main()
	// Output:
	// 0001fe = 0009  partition 0, offset 1, 2025-03-01T12:01:00Z
	// 0001ff = 0003  partition 1, offset 0, 2025-03-01T12:00:00Z
	// 2 rows from 6 records, of which 1 had no key
}
