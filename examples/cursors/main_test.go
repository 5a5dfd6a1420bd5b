package main

func Example() {
	main()
	// Output:
	// the rewind lost to a later write
	// version 9 map[customers:300 orders:300]
}
