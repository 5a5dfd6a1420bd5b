package main

func Example() {
	main()
	// Output:
	// a drop by etl: sync through 0:2
	//   0:0 set orders to v1
	//   0:1 set staging to v1
	//   0:2 drop staging
	// a drop by etl: sync through 0:4
	//   0:3 set orders to v2
	//   0:4 drop orders
}
